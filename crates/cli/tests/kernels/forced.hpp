// What `-include` puts before unoptimised.cpp.
#pragma once

#include <sycl/sycl.hpp>
