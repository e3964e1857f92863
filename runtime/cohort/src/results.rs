//! The output of `sulcus run`, read back.
