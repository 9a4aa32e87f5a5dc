//! The tracks of a capture as an SVG map, seen from above: X to the right and Y down.

use std::io::{self, Write};

use uewire_capture::ConversationId;
use uewire_capture::actors::Actor;

use super::shortened;

/// The side of the square that holds the tracks, and its place in the picture.
const SIDE: f64 = 720.0;
const LEFT: f64 = 80.0;
const TOP: f64 = 60.0;
const LEGEND_LEFT: f64 = LEFT + SIDE + 36.0;
const LEGEND_STEP: f64 = 38.0;
const WIDTH: f64 = LEGEND_LEFT + 400.0;
const HEIGHT: f64 = TOP + SIDE + 90.0;
/// The legend has room for this many tracks. Shorter ones are drawn in grey.
const NAMED_TRACKS: usize = 16;
const COLOURS: [&str; 8] =
    ["#0072b2", "#d55e00", "#00845f", "#a8389a", "#a87800", "#2f9bd6", "#5b3fb5", "#333333"];
const GREY: &str = "#a0a6ad";
/// The least width of the world that is shown, in centimetres.
const MIN_SPAN: f64 = 200.0;
/// A location beyond this is a misreading, and would leave nothing else to see.
const MAX_COORDINATE: f64 = 1e12;

#[derive(Default)]
pub struct Map {
    tracks: Vec<Track>,
    /// Where the actors without a track were spawned.
    spawns: Vec<[f64; 3]>,
}

struct Track {
    conversation: ConversationId,
    title: String,
    detail: String,
    /// Never empty.
    points: Vec<Point>,
}

struct Point {
    location: [f64; 3],
    after_gap: bool,
}

/// The square of the world that is shown.
struct Viewport {
    corner: [f64; 2],
    span: f64,
}

impl Viewport {
    fn around(locations: impl Iterator<Item = [f64; 3]> + Clone) -> Self {
        let [x, y] = [0, 1].map(|axis| {
            let values = locations.clone().map(|location| location[axis]);
            [values.clone().reduce(f64::min), values.reduce(f64::max)]
                .map(Option::unwrap_or_default)
        });
        let span = ((x[1] - x[0]).max(y[1] - y[0]) * 1.15).max(MIN_SPAN);
        Self { corner: [x, y].map(|[low, high]| (low + high - span) / 2.0), span }
    }

    fn place(&self, location: [f64; 3]) -> [f64; 2] {
        [(0, LEFT), (1, TOP)]
            .map(|(axis, edge)| edge + (location[axis] - self.corner[axis]) / self.span * SIDE)
    }

    fn shows(&self, location: [f64; 3]) -> bool {
        (0..2).all(|axis| (0.0..=self.span).contains(&(location[axis] - self.corner[axis])))
    }

    /// The distance between grid lines: 1, 2 or 5 times a power of ten.
    fn grid_step(&self) -> f64 {
        let power = 10_f64.powf((self.span / 4.0).log10().floor());
        [5.0, 2.0]
            .into_iter()
            .map(|it| it * power)
            .find(|&step| step <= self.span / 4.0)
            .unwrap_or(power)
    }
}

/// Text from the wire as the content of an element.
fn xml(text: &str, max: usize) -> String {
    shortened(text, max).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Map {
    pub fn add(&mut self, actor: Actor) {
        let is_sound = |location: &[f64; 3]| location.iter().all(|it| it.abs() < MAX_COORDINATE);
        let points =
            actor.track.iter().map(|it| Point { location: it.location, after_gap: it.after_gap });
        let mut points = Vec::from_iter(points.filter(|point| is_sound(&point.location)));
        let mut extent =
            format!("{} position{}", points.len(), if points.len() == 1 { "" } else { "s" });
        if points.is_empty() {
            // Actors that have no place in the world are spawned at the origin.
            let Some(location) = actor.spawn_location.filter(|it| is_sound(it) && *it != [0.0; 3])
            else {
                return;
            };
            // A server sends a player no movement of their own pawn, which still belongs in the legend.
            if actor.player.is_none() || !matches!(actor.stock_class, Some("Pawn" | "Character")) {
                return self.spawns.push(location);
            }
            points.push(Point { location, after_gap: false });
            extent = "only its spawn".into();
        }
        let class = xml(actor.object.class.as_deref().unwrap_or("unknown class"), 30);
        let title = match &actor.player {
            Some(player) => {
                format!(r#"<tspan font-weight="bold">{}</tspan> {class}"#, xml(player, 16))
            }
            None => class,
        };
        let id = actor.object.id.map_or(String::new(), |id| format!("actor {}, ", id.0));
        let detail = format!("{id}channel {}, {extent}", actor.channel);
        self.tracks.push(Track { conversation: actor.conversation, title, detail, points });
    }

    pub fn write(mut self, out: &mut impl Write) -> io::Result<()> {
        self.tracks.sort_by_key(|track| std::cmp::Reverse(track.points.len()));
        let locations = self.tracks.iter().flat_map(|track| &track.points).map(|it| it.location);
        let view = match self.tracks.is_empty() {
            true => Viewport::around(self.spawns.iter().copied()),
            false => Viewport::around(locations),
        };
        let heading = if self.tracks.is_empty() {
            "No replicated movement was read"
        } else {
            "Tracks, seen from above"
        };
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="{LEFT}" y="38" font-size="20">{heading}</text>"#
        )?;
        write_grid(&view, out)?;
        for &location in self.spawns.iter().filter(|&&location| view.shows(location)) {
            write_spawn(view.place(location), out)?;
        }
        for (rank, track) in self.tracks.iter().enumerate().rev() {
            track.write(rank, &view, out)?;
        }
        self.write_numbers(&view, out)?;
        self.write_legend(out)?;
        writeln!(out, "</svg>")
    }

    /// Puts each track's number beside its start, on the side that is furthest from all else.
    fn write_numbers(&self, view: &Viewport, out: &mut impl Write) -> io::Result<()> {
        let named = self.tracks.iter().take(NAMED_TRACKS);
        let sample = |track: &'_ Track| {
            let points = track.points.iter().step_by(track.points.len().div_ceil(200));
            Vec::from_iter(points.map(|point| view.place(point.location)))
        };
        let mut taken = Vec::from_iter(named.clone().flat_map(sample));
        for (rank, track) in named.enumerate() {
            let [x, y] = view.place(track.points[0].location);
            let room = |[x, y]: &[f64; 2]| {
                taken.iter().map(|it| (it[0] - x).hypot(it[1] - y)).fold(f64::MAX, f64::min)
            };
            let around =
                (0..8).map(|eighth| (f64::from(eighth) * std::f64::consts::FRAC_PI_4).sin_cos());
            let places = around.map(|(sin, cos)| [x + 19.0 * cos, y + 19.0 * sin]);
            let place = places.max_by(|a, b| room(a).total_cmp(&room(b))).unwrap_or([x, y]);
            write_number(rank, place, out)?;
            taken.push(place);
        }
        Ok(())
    }

    fn write_legend(&self, out: &mut impl Write) -> io::Result<()> {
        let has_several =
            self.tracks.iter().any(|it| it.conversation != self.tracks[0].conversation);
        let (left, text_left) = (LEGEND_LEFT, LEGEND_LEFT + 20.0);
        let mut y = TOP + 12.0;
        for (rank, Track { conversation, title, detail, .. }) in
            self.tracks.iter().take(NAMED_TRACKS).enumerate()
        {
            let source =
                if has_several { format!(", conversation {conversation}") } else { String::new() };
            write_number(rank, [left, y + 3.0], out)?;
            writeln!(out, r#"<text x="{text_left}" y="{y}">{title}</text>"#)?;
            writeln!(
                out,
                r##"<text x="{text_left}" y="{}" font-size="11" fill="#555">{detail}{source}</text>"##,
                y + 15.0
            )?;
            y += LEGEND_STEP;
        }
        if self.tracks.len() > NAMED_TRACKS {
            let more = self.tracks.len() - NAMED_TRACKS;
            writeln!(out, r#"<text x="{text_left}" y="{y}">and {more} shorter, in grey</text>"#)?;
        }
        let key = |line: f64| [left, TOP + SIDE - 50.0 + 22.0 * line];
        write_start(key(0.0), "#333", out)?;
        write_end(key(1.0), "#333", out)?;
        write_spawn(key(2.0), out)?;
        for (line, text) in [
            (0.0, "first position"),
            (1.0, "last position"),
            (2.0, "spawn of an actor with no track"),
        ] {
            writeln!(out, r#"<text x="{text_left}" y="{}">{text}</text>"#, key(line)[1] + 4.0)?;
        }
        Ok(())
    }
}

impl Track {
    fn write(&self, rank: usize, view: &Viewport, out: &mut impl Write) -> io::Result<()> {
        let colour = if rank < NAMED_TRACKS { COLOURS[rank % COLOURS.len()] } else { GREY };
        writeln!(out, "<g><title>{}</title>", self.detail)?;
        for stretch in self.points.chunk_by(|_, next| !next.after_gap) {
            write!(
                out,
                r#"<polyline fill="none" stroke="{colour}" stroke-width="2.5" stroke-linejoin="round" points=""#
            )?;
            for [x, y] in stretch.iter().map(|point| view.place(point.location)) {
                write!(out, "{x:.1},{y:.1} ")?;
            }
            writeln!(out, r#""/>"#)?;
        }
        write_start(view.place(self.points[0].location), colour, out)?;
        write_end(view.place(self.points[self.points.len() - 1].location), colour, out)?;
        writeln!(out, "</g>")
    }
}

/// The frame, the grid with its coordinates, and the scale bar, which is one step of the grid.
fn write_grid(view: &Viewport, out: &mut impl Write) -> io::Result<()> {
    let (step, bottom) = (view.grid_step(), TOP + SIDE);
    writeln!(
        out,
        r##"<rect x="{LEFT}" y="{TOP}" width="{SIDE}" height="{SIDE}" fill="#fafbfc" stroke="#888"/>"##
    )?;
    for axis in 0..2 {
        let [first, last] =
            [view.corner[axis], view.corner[axis] + view.span].map(|edge| edge / step);
        for value in (first.ceil() as i64..=last.floor() as i64).map(|line| line as f64 * step) {
            let [x, y] = view.place([value; 3]);
            let (line, label) = match axis {
                0 => (
                    format!("M{x:.1} {TOP}v{SIDE}"),
                    format!(r#"x="{x:.1}" y="{}" text-anchor="middle""#, bottom + 17.0),
                ),
                _ => (
                    format!("M{LEFT} {y:.1}h{SIDE}"),
                    format!(r#"x="{}" y="{:.1}" text-anchor="end""#, LEFT - 7.0, y + 4.0),
                ),
            };
            writeln!(
                out,
                r##"<path d="{line}" stroke="#e1e4e8"/><text {label} font-size="11" fill="#555">{value:.0}</text>"##
            )?;
        }
    }
    let (length, y) = (step / view.span * SIDE, bottom + 52.0);
    writeln!(
        out,
        r#"<path d="M{LEFT} {}v6h{length:.1}v-6" fill="none" stroke="black" stroke-width="2"/>
<text x="{:.1}" y="{y}">scale: {} m</text>
<text x="{}" y="{y}" text-anchor="end">X to the right and Y down, in centimetres</text>"#,
        y - 7.0,
        LEFT + length + 10.0,
        step / 100.0,
        LEFT + SIDE,
    )
}

fn write_number(rank: usize, [x, y]: [f64; 2], out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        r#"<rect x="{:.1}" y="{:.1}" width="20" height="16" rx="4" fill="{}"/><text x="{x:.1}" y="{:.1}" text-anchor="middle" font-size="11" font-weight="bold" fill="white">{}</text>"#,
        x - 10.0,
        y - 8.0,
        COLOURS[rank % COLOURS.len()],
        y + 4.0,
        rank + 1
    )
}

fn write_start([x, y]: [f64; 2], colour: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        r#"<circle cx="{x:.1}" cy="{y:.1}" r="6" fill="white" stroke="{colour}" stroke-width="2"/>"#
    )
}

fn write_end([x, y]: [f64; 2], colour: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, r#"<circle cx="{x:.1}" cy="{y:.1}" r="4" fill="{colour}"/>"#)
}

fn write_spawn([x, y]: [f64; 2], out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        r#"<path d="M{:.1} {:.1}l7 7m0 -7l-7 7" stroke="{GREY}" stroke-width="1.5"/>"#,
        x - 3.5,
        y - 3.5
    )
}
