//! benchfleet adds this module to its copy of criterion, so that a bench target runs its
//! benchmarks on request. served_program.py describes the conversation.
//!
//! Between runs it allocates nothing. Where blocks lie on the heap decides whether malloc gives
//! memory back to the system in each call, which can make a benchmark many times slower.

use crate::measurement::Measurement;
use crate::report::BenchmarkId;
use serde_json::json;
use std::fmt::Arguments;
use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

pub(crate) struct Pipes {
    requests: BufReader<File>,
    events: BufWriter<File>,
    request: String,
}

static PIPES: Mutex<Option<Pipes>> = Mutex::new(None);

/// Returns the pipes to benchfleet, if it has asked for this program to serve it.
pub(crate) fn pipes() -> MutexGuard<'static, Option<Pipes>> {
    let mut pipes = PIPES.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if let (None, Some(folder)) = (&*pipes, std::env::var_os("BENCHFLEET_SERVE")) {
        let folder = Path::new(&folder);
        let events = OpenOptions::new().write(true).open(folder.join("events")).unwrap();
        *pipes = Some(Pipes {
            requests: BufReader::new(File::open(folder.join("requests")).unwrap()),
            events: BufWriter::new(events),
            request: String::with_capacity(256),
        });
    }
    pipes
}

impl Pipes {
    /// Takes the place of criterion's warm-up, sampling and analysis of one benchmark.
    pub(crate) fn serve<M: Measurement>(
        &mut self,
        id: &BenchmarkId,
        measurement: &M,
        mut run: impl FnMut(u64) -> f64,
    ) {
        let name = json!(id.as_title());
        if self.tell(format_args!(r#""event":"at","name":{}"#, name)) != "enter" {
            return;
        }
        let unit = json!(measurement.formatter().scale_for_machines(&mut [1.0]));
        let (throughput, mut calls) = (json!(id.throughput), 1);
        loop {
            let started = Instant::now();
            let (cpu_before, waited_before) = (cpu_seconds(), waited_seconds());
            let mut value = [run(calls)];
            let (waited, cpu) = (waited_seconds() - waited_before, cpu_seconds() - cpu_before);
            let wall = started.elapsed().as_secs_f64();
            measurement.formatter().scale_for_machines(&mut value);
            let request = self.tell(format_args!(
                concat!(
                    r#""event":"ran","name":{},"calls":{},"wall":{},"cpu":{},"waited":{},"#,
                    r#""value":{},"unit":{},"throughput":{}"#
                ),
                name, calls, wall, cpu, waited, json!(value[0]), unit, throughput
            ));
            let mut words = request.split(' ');
            if words.next() != Some("run") {
                return;
            }
            calls = words.next().unwrap().parse().unwrap();
            if let Ok(cpu) = words.next().unwrap().parse() {
                move_to(cpu);
            }
        }
    }

    /// Sends the fields of an event, and returns the request that answers it.
    fn tell(&mut self, fields: Arguments<'_>) -> &str {
        writeln!(self.events, "{{{}}}", fields).and_then(|_| self.events.flush()).unwrap();
        self.request.clear();
        if self.requests.read_line(&mut self.request).unwrap() == 0 {
            std::process::exit(1);
        }
        self.request.trim_end()
    }
}

/// Returns the time of all this process's threads.
fn cpu_seconds() -> f64 {
    extern "C" {
        fn clock() -> std::os::raw::c_long;
    }
    unsafe { clock() as f64 / 1e6 }
}

/// Returns how long this thread has waited for a CPU. Only Linux knows.
fn waited_seconds() -> f64 {
    let mut bytes = [0; 128];
    let read = File::open("/proc/thread-self/schedstat").and_then(|mut file| file.read(&mut bytes));
    let text = std::str::from_utf8(&bytes[..read.unwrap_or(0)]).unwrap_or("");
    text.split(' ').nth(1).and_then(|waited| waited.parse().ok()).unwrap_or(0.0) / 1e9
}

/// Takes this thread to a CPU, and leaves it free to move on.
#[cfg(target_os = "linux")]
fn move_to(cpu: usize) {
    type Cpus = [u64; 128];
    extern "C" {
        fn sched_getaffinity(thread: i32, bytes: usize, cpus: *mut Cpus) -> i32;
        fn sched_setaffinity(thread: i32, bytes: usize, cpus: *const Cpus) -> i32;
    }
    let (mut allowed, mut only, bytes) = ([0; 128], [0; 128], std::mem::size_of::<Cpus>());
    only[cpu / 64] = 1 << (cpu % 64);
    unsafe {
        if sched_getaffinity(0, bytes, &mut allowed) == 0 {
            sched_setaffinity(0, bytes, &only);
            sched_setaffinity(0, bytes, &allowed);
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn move_to(_cpu: usize) {}
