// A Level Zero driver with made-up devices, for the real loader to load.
//
//   MOCK_DEVICES  "VENDOR:GMDID ...", as in "8086:20.1.0 10de:1.0.0"
//   MOCK_FAULT    "init" or "list": the step that fails
//   MOCK_OLD      set for a driver from before zeInitDrivers
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 8, DEVICE_LOST = 0x70000001, IP_VERSION_EXTENSION = 0x1000f };
enum { API_1_9 = 1 << 16 | 9, API_1_10 = 1 << 16 | 10 };

typedef struct Extension {
  uint32_t type;
  struct Extension* next;
  uint32_t value;
} Extension;

// ze_device_properties_t
typedef struct {
  uint32_t structure;
  Extension* next;
  uint32_t type, vendor, id, flags, subdevice, clock;
  uint64_t max_allocation;
  uint32_t contexts, priority, threads, simd_width, units, subslices, slices;
  uint64_t timer_resolution;
  uint32_t timestamp_bits, kernel_timestamp_bits;
  uint8_t uuid[16];
  char name[256];
} Properties;

// The loader may look for a table of functions at the start of a handle.
typedef struct {
  void* table;
  uint32_t vendor, ip_version;
} Device;

static Device driver, devices[MAX_DEVICES];
static uint32_t device_count;

static int fails_at(const char* step) {
  const char* fault = getenv("MOCK_FAULT");
  return fault && strcmp(fault, step) == 0;
}

static int init(uint32_t flags) {
  const char* list = getenv("MOCK_DEVICES");
  unsigned vendor, architecture, release, revision;
  int used;
  for (device_count = 0; list && device_count < MAX_DEVICES; list += used) {
    if (sscanf(list, "%x:%u.%u.%u%n", &vendor, &architecture, &release, &revision, &used) != 4)
      break;
    devices[device_count++] = (Device){NULL, vendor, architecture << 22 | release << 14 | revision};
  }
  return fails_at("init") ? DEVICE_LOST : 0;
}

static int get_drivers(uint32_t* count, void** handles) {
  if (handles && *count > 0)
    *handles = &driver;
  *count = 1;
  return 0;
}

static int init_drivers(uint32_t* count, void** handles, void* descriptor) {
  const int status = init(0);
  return status ? status : get_drivers(count, handles);
}

static int get_api_version(void* handle, uint32_t* version) {
  *version = getenv("MOCK_OLD") ? API_1_9 : API_1_10;
  return 0;
}

static int get_driver_properties(void* handle, void* properties) { return 0; }

static int get_extensions(void* handle, uint32_t* count, void* extensions) {
  *count = 0;
  return 0;
}

static int get_devices(void* handle, uint32_t* count, void** handles) {
  if (fails_at("list"))
    return DEVICE_LOST;
  if (*count == 0 || *count > device_count)
    *count = device_count;
  for (uint32_t i = 0; handles && i < *count; ++i)
    handles[i] = &devices[i];
  return 0;
}

static int get_device_properties(Device* device, Properties* properties) {
  const int index = device - devices;
  properties->type = 1;
  properties->vendor = device->vendor;
  properties->id = 0xe200 + index;
  snprintf(properties->name, sizeof properties->name, "Mock GPU %d", index);
  for (Extension* extension = properties->next; extension; extension = extension->next)
    if (extension->type == IP_VERSION_EXTENSION)
      extension->value = device->ip_version;
  return 0;
}

int zeGetGlobalProcAddrTable(int version, void** table) {
  table[0] = init;
  if (version >= API_1_10 && !getenv("MOCK_OLD"))
    table[1] = init_drivers;
  return 0;
}

int zeGetDriverProcAddrTable(int version, void** table) {
  table[0] = get_drivers;
  table[1] = get_api_version;
  table[2] = get_driver_properties;
  table[4] = get_extensions;
  return 0;
}

int zeGetDeviceProcAddrTable(int version, void** table) {
  table[0] = get_devices;
  table[2] = get_device_properties;
  return 0;
}
