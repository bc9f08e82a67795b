//! Load, backlog and workers over time, as SVG.

use plotters::{prelude::*, style::text_anchor};

use super::Second;

/// Between this many points and twice as many are drawn, however long the run.
const POINTS: usize = 700;
const PANELS: [(&str, RGBColor); 3] = [
    ("Arrivals per second", RGBColor(37, 99, 235)),
    ("Backlog", RGBColor(217, 119, 6)),
    ("Workers", RGBColor(5, 150, 105)),
];

/// Gathers a run's seconds in bounded memory. Where a point stands for several, it shows the highest.
#[derive(Debug)]
pub struct Plot {
    points: Vec<[u64; 3]>,
    seconds_each: u64,
}

impl Default for Plot {
    fn default() -> Self {
        Self { points: Vec::new(), seconds_each: 1 }
    }
}

fn highest(a: [u64; 3], b: [u64; 3]) -> [u64; 3] {
    std::array::from_fn(|panel| a[panel].max(b[panel]))
}

impl Plot {
    /// Adds the next second.
    pub fn record(&mut self, second: Second) {
        if second.seconds / self.seconds_each == 2 * POINTS as u64 {
            self.points = self.points.chunks_exact(2).map(|pair| highest(pair[0], pair[1])).collect();
            self.seconds_each *= 2;
        }
        let index = (second.seconds / self.seconds_each) as usize;
        self.points.resize(index + 1, [0; 3]);
        self.points[index] = highest(self.points[index], [second.arrivals, second.backlog, second.workers.into()]);
    }

    /// Draws three panels over one time axis.
    pub fn to_svg(&self, title: &str) -> Result<String, DrawingAreaErrorKind<std::io::Error>> {
        let seconds = (self.points.len() as u64 * self.seconds_each).max(1) as f64;
        let (unit, unit_name) = match seconds {
            ..=900.0 => (1.0, "seconds"),
            ..=21_600.0 => (60.0, "minutes"),
            _ => (3600.0, "hours"),
        };
        let mut svg = String::new();
        let page = SVGBackend::with_string(&mut svg, (1000, 640)).into_drawing_area();
        page.fill(&WHITE)?;
        let panels = page.margin(12, 4, 4, 20).titled(title, ("sans-serif", 20))?.split_evenly((3, 1));
        for (index, (area, (name, colour))) in panels.iter().zip(PANELS).enumerate() {
            let top = self.points.iter().map(|point| point[index]).max().unwrap_or(0);
            let mut chart = ChartBuilder::on(area)
                .margin_top(28)
                .x_label_area_size(24)
                .y_label_area_size(70)
                .build_cartesian_2d(0.0..seconds / unit, 0.0..(top as f64 * 1.05).max(5.0))?;
            let font = ("sans-serif", 15).into_font();
            let mut mesh = chart.configure_mesh();
            mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.08)).y_labels(5).label_style(font.clone());
            mesh.x_label_formatter(&|time| format!("{time}")).y_label_formatter(&|count| format!("{count}")).draw()?;
            area.draw_text(name, &font.color(&colour), (70, 10))?;
            if index == PANELS.len() - 1 {
                let corner = text_anchor::Pos::new(text_anchor::HPos::Right, text_anchor::VPos::Top);
                area.draw_text(&format!("time in {unit_name}"), &font.color(&BLACK).pos(corner), (976, 10))?;
            }
            let points = self
                .points
                .iter()
                .zip(0u64..)
                .map(|(point, at)| ((at * self.seconds_each) as f64 / unit, point[index] as f64));
            chart.draw_series(AreaSeries::new(points, 0.0, colour.mix(0.2)).border_style(colour))?;
        }
        page.present()?;
        drop((panels, page));
        Ok(svg)
    }
}
