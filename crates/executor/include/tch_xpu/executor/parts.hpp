// The compiler crashes when it reads these built-ins from a precompiled header. So SYCL's headers
// get stand-ins, whose definition is in `source.hpp`.
#pragma once

namespace tch_xpu::executor {
template <class T> struct Parts;
}

#define __displaced__builtin_num_fields(T) tch_xpu::executor::Parts<T>::fields
#define __displaced__builtin_num_bases(T) tch_xpu::executor::Parts<T>::bases
#define __displaced__builtin_field_type(T, index) tch_xpu::executor::Parts<T>::template field<index>
#define __displaced__builtin_base_type(T, index) tch_xpu::executor::Parts<T>::template base<index>
