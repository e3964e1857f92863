//! DICOM series, T1 selection, result objects and DIMSE.
