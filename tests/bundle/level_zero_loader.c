// Stands in for Level Zero's loader, and builds nothing. A module is a text of what it was made
// from, which is also its "machine code" and, if its options are "fail", its log.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// As in ze_api.h.
enum {
  ZE_STRUCTURE_TYPE_MODULE_DESC = 0x1b,
  ZE_STRUCTURE_TYPE_KERNEL_DESC = 0x1d,
  ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC = 0x20002,
  ZE_MODULE_FORMAT_NATIVE = 1,
};
typedef struct {
  int stype;
  const void* pNext;
  int format;
  size_t inputSize;
  const uint8_t* pInputModule;
  const char* pBuildFlags;
  const void* pConstants;
} ze_module_desc_t;
typedef struct {
  int stype;
  const void* pNext;
  uint32_t count;
  const size_t* inputSizes;
  const uint8_t** pInputModules;
  const char** pBuildFlags;
  const void* pConstants;
} ze_module_program_exp_desc_t;
typedef struct {
  int stype;
  const void* pNext;
  uint32_t flags;
  const char* pKernelName;
} ze_kernel_desc_t;

enum { BUILD_FAILURE = 0x70000004, INVALID_ARGUMENT = 0x78000004, INVALID_NAME = 0x78000011 };

static void append(char* text, const uint8_t* code, size_t size, const char* options) {
  sprintf(text + strlen(text), " %.*s(%s)", (int)size, code, options);
}

int zeModuleCreate(size_t context, size_t device, const ze_module_desc_t* one, char** module,
                   char** log) {
  const ze_module_program_exp_desc_t* many = one->pNext;
  if (one->stype != ZE_STRUCTURE_TYPE_MODULE_DESC || one->pConstants ||
      (many && (many->stype != ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC || many->pConstants)))
    return INVALID_ARGUMENT;
  char* text = malloc(256);
  const char* format = one->format == ZE_MODULE_FORMAT_NATIVE ? "native" : "spirv";
  sprintf(text, "%zu %zu %s", context, device, format);
  if (!many)
    append(text, one->pInputModule, one->inputSize, one->pBuildFlags);
  for (uint32_t i = 0; many && i < many->count; i++)
    append(text, many->pInputModules[i], many->inputSizes[i], many->pBuildFlags[i]);
  *module = text;
  *log = strdup(text);
  return strcmp(one->pBuildFlags, "fail") ? 0 : BUILD_FAILURE;
}

static int give(const char* text, size_t needed, size_t* size, char* to) {
  if (to && *size != needed)
    return INVALID_ARGUMENT;
  if (to)
    memcpy(to, text, needed);
  *size = needed;
  return 0;
}

int zeModuleBuildLogGetString(const char* log, size_t* size, char* to) {
  return give(log, strlen(log) + 1, size, to);
}

int zeModuleBuildLogDestroy(char* log) {
  free(log);
  return 0;
}

int zeModuleGetNativeBinary(const char* module, size_t* size, char* to) {
  return give(module, strlen(module), size, to);
}

int zeKernelCreate(const char* module, const ze_kernel_desc_t* kernel, const char** found) {
  if (kernel->stype != ZE_STRUCTURE_TYPE_KERNEL_DESC || kernel->pNext || kernel->flags)
    return INVALID_ARGUMENT;
  *found = strstr(module, kernel->pKernelName);
  return *found ? 0 : INVALID_NAME;
}
