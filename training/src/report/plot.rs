//! Small SVG plots.

use maud::{Markup, html};

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const SIDE: f64 = 260.0;
const MAX_POINTS: usize = 1500;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Line,
    Faint,
    Dashed,
    Dots,
    /// A dashed grey line to compare with.
    Guide,
}

pub struct Series {
    /// An empty name stays out of the legend.
    pub name: String,
    pub colour: usize,
    pub style: Style,
    pub points: Vec<(f64, f64)>,
}

impl Series {
    pub fn new(name: &str, colour: usize, style: Style, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points: Vec<_> = points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect();
        let every = points.len().div_ceil(MAX_POINTS).max(1);
        let kept = points.iter().enumerate().filter(|(n, _)| n % every == 0 || n + 1 == points.len());
        Self { name: name.into(), colour, style, points: kept.map(|(_, point)| *point).collect() }
    }

    pub fn diagonal() -> Self {
        Self::new("", 0, Style::Guide, [(0.0, 0.0), (1.0, 1.0)])
    }

    fn paint(&self) -> &'static str {
        if self.style == Style::Guide { "#999" } else { COLOURS[self.colour % COLOURS.len()] }
    }
}

/// An axis from 0, with its title and the least value that it must reach.
pub struct Axis<'a>(pub &'a str, pub f64);

impl Axis<'_> {
    /// Round values from 0, of which the last ends the axis.
    fn ticks(&self) -> Vec<f64> {
        let (reach, power) = (self.1.max(1e-3), 10_f64.powf((self.1.max(1e-3) / 6.0).log10().floor()));
        let step =
            [1.0, 2.0, 5.0].map(|n| n * power).into_iter().find(|step| reach / step <= 6.0).unwrap_or(10.0 * power);
        (0..=(reach / step - 1e-9).ceil() as u32).map(|n| (f64::from(n) * step * 1e4).round() / 1e4).collect()
    }
}

pub fn plot(caption: &str, x: Axis, y: Axis, series: &[Series]) -> Markup {
    let (x_ticks, y_ticks) = (x.ticks(), y.ticks());
    let scale = |value: f64, ticks: &[f64]| (10.0 * SIDE * value / ticks[ticks.len() - 1]).round() / 10.0;
    let (px, py) = (|x: f64| scale(x, &x_ticks), |y: f64| SIDE - scale(y, &y_ticks));
    let path =
        |series: &Series| series.points.iter().map(|&(x, y)| format!("{},{:.1} ", px(x), py(y))).collect::<String>();
    html! {
        figure {
            figcaption { (caption) }
            svg viewBox="-52 -10 326 314" role="img" aria-label=(caption) {
                @for &tick in &x_ticks {
                    line.grid x1=(px(tick)) x2=(px(tick)) y1="0" y2=(SIDE) {}
                    text x=(px(tick)) y=(SIDE + 16.0) text-anchor="middle" { (tick) }
                }
                @for &tick in &y_ticks {
                    line.grid y1=(py(tick)) y2=(py(tick)) x1="0" x2=(SIDE) {}
                    text x="-6" y=(py(tick) + 4.0) text-anchor="end" { (tick) }
                }
                text x=(SIDE / 2.0) y=(SIDE + 36.0) text-anchor="middle" { (x.0) }
                text transform={ "translate(-38," (SIDE / 2.0) ") rotate(-90)" } text-anchor="middle" { (y.0) }
                @for series in series {
                    @if series.style == Style::Dots || series.points.len() == 1 {
                        @for &(x, y) in &series.points { circle cx=(px(x)) cy=(py(y)) r="3" fill=(series.paint()) opacity="0.6" {} }
                    } @else {
                        @let dashed = matches!(series.style, Style::Dashed | Style::Guide);
                        polyline points=(path(series)) fill="none" stroke=(series.paint())
                            stroke-width=(if series.style == Style::Line { 2 } else { 1 })
                            opacity=(if series.style == Style::Faint { 0.35 } else { 1.0 })
                            stroke-dasharray=[dashed.then_some("4 3")] {}
                    }
                }
            }
            p.legend {
                @for series in series.iter().filter(|series| !series.name.is_empty()) {
                    span { i style={ "background:" (series.paint()) } {} (series.name) } " "
                }
            }
        }
    }
}
