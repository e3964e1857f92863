/* The interface sulcus:plugin@1.0.0 for C on wasm32, with no C library. Include it in exactly one source file.
 * Each struct is a record of sdk/wit/plugin.wit, as the component model's canonical ABI lays it out. */
#ifndef SULCUS_H
#define SULCUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SULCUS_NX = 121, SULCUS_NY = 145, SULCUS_NZ = 121, SULCUS_VOXELS = SULCUS_NX * SULCUS_NY * SULCUS_NZ };
enum { SULCUS_WC1, SULCUS_MWC1, SULCUS_T1 };
enum { SULCUS_FEMALE, SULCUS_MALE };
enum { SULCUS_OWN_MAPS, SULCUS_FINISHED_MAPS };
enum { SULCUS_DONE, SULCUS_NOT_APPLICABLE, SULCUS_FAILED };

#define SULCUS_LIST(type) struct { type *items; size_t count; }
#define SULCUS_OPTION(type) struct { bool present; type value; }
#define SULCUS_RESULT(type) struct { bool failed; union { type value; sulcus_text error; }; }
#define SULCUS_TEXT(literal) ((sulcus_text){literal, sizeof literal - 1})

/* UTF-8, with no terminator. */
typedef SULCUS_LIST(const char) sulcus_text;
typedef SULCUS_LIST(float) sulcus_floats;
typedef SULCUS_OPTION(double) sulcus_number;

typedef struct { double gm; sulcus_number wm, csf, tiv; } sulcus_volumes;
typedef struct { sulcus_text name; double ml; sulcus_number z; } sulcus_region;
typedef struct { sulcus_text name, text; sulcus_number value; SULCUS_OPTION(sulcus_text) unit; } sulcus_finding;
typedef struct { sulcus_text code, message; } sulcus_flag;

typedef struct {
    double value;
    SULCUS_OPTION(sulcus_text) label;
    SULCUS_LIST(sulcus_finding) findings;
    SULCUS_LIST(sulcus_flag) flags;
    SULCUS_OPTION(sulcus_floats) map;
} sulcus_output;

typedef struct { sulcus_text plugin; sulcus_output output; } sulcus_used;

typedef struct {
    uint8_t origin;
    sulcus_number age;
    SULCUS_OPTION(uint8_t) sex;
    sulcus_number threshold, screening_threshold;
    SULCUS_OPTION(sulcus_volumes) volumes;
    SULCUS_LIST(sulcus_region) regions;
    SULCUS_LIST(sulcus_used) results;
} sulcus_scan;

typedef struct { uint8_t status; union { sulcus_output output; sulcus_text reason; }; } sulcus_answer;
typedef SULCUS_RESULT(sulcus_floats) sulcus_floats_result;
typedef SULCUS_RESULT(SULCUS_LIST(uint8_t)) sulcus_bytes_result;

#define SULCUS_IMPORT(name) __attribute__((import_module("sulcus:plugin/host@1.0.0"), import_name(name)))
SULCUS_IMPORT("map") void sulcus_map(int kind, sulcus_floats_result *out);
SULCUS_IMPORT("infer")
void sulcus_infer(const char *model, size_t length, const float *input, size_t count, sulcus_floats_result *out);
SULCUS_IMPORT("infer-on-maps") void sulcus_infer_on_maps(const char *model, size_t length, sulcus_floats_result *out);
SULCUS_IMPORT("file") void sulcus_file(const char *name, size_t length, sulcus_bytes_result *out);
SULCUS_IMPORT("log") void sulcus_log(const char *message, size_t length);

/* The plugin defines this. The answer, and all that it points to, must outlive the call. */
__attribute__((export_name("sulcus:plugin/classifier@1.0.0#score"))) sulcus_answer *score(const sulcus_scan *scan);

/* Zeroed memory that is never freed: each scan has a fresh instance. */
static void *sulcus_allocate(size_t bytes) {
    const size_t page_bytes = 65536;
    static size_t next, end;
    if (next == 0) next = end = __builtin_wasm_memory_size(0) * page_bytes;
    size_t start = next;
    next += (bytes + 15) / 16 * 16;
    if (next > end) {
        size_t pages = (next - end + page_bytes - 1) / page_bytes;
        if (__builtin_wasm_memory_grow(0, pages) == SIZE_MAX) __builtin_trap();
        end += pages * page_bytes;
    }
    return bytes == 0 ? (void *)16 : (void *)start;
}

/* The host calls this to place a scan or a map in the plugin's memory. It never resizes UTF-8 text or a list. */
__attribute__((export_name("cabi_realloc"))) void *cabi_realloc(void *old, size_t had, size_t align, size_t bytes) {
    (void)old, (void)had, (void)align;
    return sulcus_allocate(bytes);
}

#endif
