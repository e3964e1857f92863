/* The left-right asymmetry of the hippocampus, with a map of grey-matter asymmetry. */
#include "sulcus.h"

static sulcus_answer answer;
static sulcus_finding findings[2];

static sulcus_answer *stop(uint8_t status, sulcus_text reason) {
    answer.status = status;
    answer.reason = reason;
    return &answer;
}

static double region_ml(const sulcus_scan *scan, sulcus_text name) {
    for (size_t r = 0; r < scan->regions.count; r++) {
        sulcus_text other = scan->regions.items[r].name;
        bool same = other.count == name.count;
        for (size_t c = 0; same && c < name.count; c++) same = other.items[c] == name.items[c];
        if (same) return scan->regions.items[r].ml;
    }
    return 0;
}

sulcus_answer *score(const sulcus_scan *scan) {
    double left_ml = region_ml(scan, SULCUS_TEXT("hippocampus_left"));
    double right_ml = region_ml(scan, SULCUS_TEXT("hippocampus_right"));
    if (left_ml + right_ml <= 0) return stop(SULCUS_NOT_APPLICABLE, SULCUS_TEXT("No hippocampus was measured."));

    sulcus_floats_result grey;
    sulcus_map(SULCUS_MWC1, &grey);
    if (grey.failed) return stop(SULCUS_FAILED, grey.error);
    /* The grid is symmetric about the midline, so a voxel's mirror is at the other end of its row. */
    for (float *row = grey.value.items; row < grey.value.items + SULCUS_VOXELS; row += SULCUS_NX) {
        for (int i = 0, mirror = SULCUS_NX - 1; i <= mirror; i++, mirror--) {
            float excess = row[i] - row[mirror];
            row[i] = excess;
            row[mirror] = -excess;
        }
    }

    findings[0] = (sulcus_finding){
        SULCUS_TEXT("left"), SULCUS_TEXT("Left hippocampus"), {true, left_ml}, {true, SULCUS_TEXT("ml")}};
    findings[1] = (sulcus_finding){
        SULCUS_TEXT("right"), SULCUS_TEXT("Right hippocampus"), {true, right_ml}, {true, SULCUS_TEXT("ml")}};
    answer.output = (sulcus_output){
        .value = 200 * (left_ml - right_ml) / (left_ml + right_ml),
        .findings = {findings, 2},
        .map = {true, grey.value},
    };
    return &answer;
}
