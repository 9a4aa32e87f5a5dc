//! `cargo bench -p uewire [-- BINARY...]`: the CPU time that `serve` takes on a loopback socket, beside
//! a bare echo loop and any other builds of the command. It reads `/proc`, so it needs Linux.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader};
use std::net::UdpSocket;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use uewire_net::{Driver, Socket};
use uewire_proto::{Endpoint, Instant, Path};

const UEWIRE: &str = env!("CARGO_BIN_EXE_uewire");
const RUNS: usize = 5;
const LOGINS: u32 = 2000;
/// How many initial packets are in flight at once, and how many times over.
const WINDOW: u32 = 64;
const WINDOWS: u32 = 1000;

/// Sends each datagram back, so that it costs the socket loop of `serve` and little else.
#[derive(Default)]
struct Echo(VecDeque<(Path, Vec<u8>)>);

impl Endpoint for Echo {
    fn handle_datagram(&mut self, _: Instant, path: Path, bytes: &[u8]) {
        self.0.push_back((path, bytes.to_vec()));
    }

    fn handle_timeout(&mut self, _: Instant) {}

    fn poll_transmit(&mut self, _: Instant, out: &mut Vec<u8>) -> Option<Path> {
        let path;
        (path, *out) = self.0.pop_front()?;
        Some(path)
    }

    fn poll_timeout(&self) -> Option<Instant> {
        None
    }
}

fn echo() -> Result<()> {
    let socket = Socket::bind("127.0.0.1:0")?;
    println!("listening on {}", socket.local_addr());
    let mut echo = Driver::new(Echo::default(), [socket])?;
    loop {
        echo.wait(None)?;
    }
}

struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(program: &str) -> Result<Self> {
        let mut command = Command::new(program);
        let mut child =
            command.args(["serve", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn()?;
        let mut log = BufReader::new(child.stdout.take().context("no pipe")?);
        let mut line = String::new();
        log.read_line(&mut line)?;
        std::thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        Ok(Self { child, address: line.trim().replace("listening on ", "") })
    }

    /// The user and system time of all its threads, in seconds.
    fn cpu(&self) -> Result<f64> {
        let mut nanos = 0.0;
        for task in std::fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let stat = std::fs::read_to_string(task?.path().join("schedstat"))?;
            nanos += stat.split(' ').next().unwrap_or_default().parse::<f64>()?;
        }
        Ok(nanos / 1e9)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn challenges(address: &str) -> Result<u32> {
    let mut initial = [0; 25];
    initial[0] = 0x01;
    initial[24] = 0x04;
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(address)?;
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    for _ in 0..WINDOWS {
        (0..WINDOW).try_for_each(|_| socket.send(&initial).map(drop))?;
        (0..WINDOW).try_for_each(|_| socket.recv(&mut [0; 64]).map(drop))?;
    }
    Ok(WINDOW * WINDOWS)
}

fn logins(address: &str, flags: &[&str]) -> Result<u32> {
    let connect = ["connect", address, "--clients", &LOGINS.to_string()];
    let output = Command::new(UEWIRE).args(connect).args(flags).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    Ok(LOGINS)
}

/// Prints each program's CPU time for a unit of `work`. The programs take turns, so that a change
/// in the machine's load falls on all of them.
fn compare(title: &str, programs: &[String], work: impl Fn(&str) -> Result<u32>) -> Result<()> {
    let mut costs = vec![Vec::new(); programs.len()];
    for _ in 0..RUNS {
        for (program, costs) in programs.iter().zip(&mut costs) {
            let server = Server::start(program)?;
            let before = server.cpu()?;
            let units = work(&server.address)?;
            costs.push((server.cpu()? - before) / f64::from(units));
        }
    }
    println!("{title}, in µs of CPU: median (lowest to highest)");
    for (program, mut costs) in programs.iter().zip(costs) {
        costs.sort_by(f64::total_cmp);
        let [low, median, high] = [0, RUNS / 2, RUNS - 1].map(|rank| costs[rank] * 1e6);
        println!(
            "{median:9.2} ({low:.2} to {high:.2}), {:.0} a CPU-second  {program}",
            1e6 / median
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    let others: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if others.first().is_some_and(|arg| arg == "serve") {
        return echo();
    }
    let mut programs = [vec![UEWIRE.into()], others].concat();
    compare("A login and close, all at once", &programs, |address| logins(address, &[]))?;
    compare("At 1,000 a second", &programs, |address| logins(address, &["--rate", "1000"]))?;
    programs.push(std::env::current_exe()?.display().to_string());
    compare("A challenge; last, an echo", &programs, challenges)
}
