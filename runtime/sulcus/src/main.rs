//! Grey-matter maps and classifier scores from T1 brain scans.

fn main() {}
