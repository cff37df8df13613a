//! A `greylag run` process that cannot outlive its parent, and the ports for it.
//!
//! Its fleet file and its log have no names, so there is never a file to clean up.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, ensure};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use socket2::{Domain, Socket, Type};

/// A free loopback port. It stays bound without listening, so that the kernel gives it to nobody
/// else while its node is down, and connections to it are still refused.
pub struct Port {
    pub address: SocketAddr,
    _holder: Socket,
}

impl Port {
    pub fn reserve() -> anyhow::Result<Self> {
        let attempt = || -> io::Result<Self> {
            let holder = Socket::new(Domain::IPV4, Type::STREAM, None)?;
            holder.set_reuse_address(true)?;
            holder.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
            let address = holder.local_addr()?.as_socket();
            let address = address.expect("the socket is IPv4");
            Ok(Self {
                address,
                _holder: holder,
            })
        };
        let is_free_for_udp = |port: &Self| UdpSocket::bind(port.address).is_ok();
        let mut attempts = std::iter::repeat_with(attempt).take(100);
        let found = attempts.find(|port| port.as_ref().map_or(true, is_free_for_udp));
        let found = found.unwrap_or(Err(io::ErrorKind::AddrInUse.into()));
        found.context("cannot find a free loopback port")
    }
}

/// Dropping it kills it, and so does the end of the thread that started it.
pub struct Process {
    child: Child,
    log: File,
}

impl Process {
    /// Starts `greylag run` with `arguments`, and with the text of a fleet file if there is one.
    pub fn start(greylag: &Path, fleet: Option<&str>, arguments: &[&str]) -> anyhow::Result<Self> {
        let mut command = Command::new(greylag);
        command.args(["run", "--parent", &std::process::id().to_string()]);
        command.args(arguments).stdin(Stdio::null());
        if let Some(text) = fleet {
            let mut file = scratch()?;
            file.write_all(text.as_bytes())?;
            file.rewind()?;
            command.args(["--config", "/dev/stdin"]).stdin(file);
        }
        Self::spawn(command)
    }

    /// Starts another program, which `greylag` ties to this one. Dropping it kills its children too.
    pub fn start_other(
        greylag: &Path,
        words: impl Iterator<Item = String>,
    ) -> anyhow::Result<Self> {
        let mut command = Command::new(greylag);
        command
            .args(["run-as", &std::process::id().to_string(), "SIGKILL", "--"])
            .args(words)
            .process_group(0)
            .stdin(Stdio::null());
        Self::spawn(command)
    }

    fn spawn(mut command: Command) -> anyhow::Result<Self> {
        let log = scratch()?;
        let child = command
            .stdout(log.try_clone()?)
            .stderr(log.try_clone()?)
            .spawn();
        let child =
            child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child, log })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) -> anyhow::Result<()> {
        // Once it has been waited for, its id may be another process's.
        if self.exit_status().is_none() {
            kill(Pid::from_raw(self.child.id() as i32), signal)?;
        }
        Ok(())
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("it is this process's child")
    }

    pub fn log(&self) -> String {
        let read = || -> io::Result<String> {
            let mut bytes = vec![0; self.log.metadata()?.len() as usize];
            self.log.read_exact_at(&mut bytes, 0)?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        read().unwrap_or_else(|error| format!("cannot read the log: {error}"))
    }
}

fn scratch() -> anyhow::Result<File> {
    tempfile::tempfile().context("cannot make a temporary file")
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if it has gone already, or leads no group.
        if self.exit_status().is_none() {
            let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The child's half: has the kernel kill this process, even if it is frozen, when `parent` ends.
pub fn die_with(parent: u32) -> anyhow::Result<()> {
    set_pdeathsig(Signal::SIGKILL)?;
    let is_alive = std::os::unix::process::parent_id() == parent;
    ensure!(is_alive, "process {parent} is no longer the parent");
    Ok(())
}
