//! What PostgreSQL and Redis share: a folder of Greylag's own, an account, a password, and a
//! supervisor that brings the server to the station's mode.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, chown};
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Gid, Pid, Uid, User, setgid, setgroups, setuid};
use tokio::process::{Child, Command};
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::StationPlan;
use super::journal::Store;
use crate::daemon::event_loop::Handle;
use crate::daemon::fleet::{Database, StationConfig};
use crate::station::{Mode, Service};
use crate::wire::peer::{Key, Purpose};

const MARKER: &str = "made-by-greylag";
pub const POLL: Duration = Duration::from_millis(50);
/// A server that does not answer a simple question in this time is taken for stuck.
pub const ANSWER: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(200);
/// A server is restarted quietly until it has failed for this long.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a server waits for the last writes to pass from the old leader's to the new one's.
pub const HANDOVER_LIMIT: Duration = Duration::from_secs(5);
/// A server that has not stopped by then is killed.
pub const STOP_LIMIT: Duration = Duration::from_secs(30);

/// A server that follows the station's mode. `lead` and `follow` each bring it to one and keep it
/// there, until something fails. They may be dropped at any `await`, and are then called afresh.
pub trait Supervised: Send {
    const NAME: &str;

    fn lead(
        &mut self,
        journal: &mut Store,
        progress: &mut Progress,
    ) -> impl Future<Output = anyhow::Result<Infallible>> + Send;

    fn follow(
        &mut self,
        progress: &mut Progress,
    ) -> impl Future<Output = anyhow::Result<Infallible>> + Send;

    fn stop(&mut self) -> impl Future<Output = ()> + Send;
}

/// Tells the station how a server is doing.
pub struct Progress {
    name: &'static str,
    node: Handle,
    told: Option<Service>,
    failing_since: Option<Instant>,
}

impl Progress {
    pub fn changing(&mut self, what: &str) {
        self.tell(Service::Changing(what.to_owned()));
    }

    pub fn running(&mut self, mode: Mode) {
        self.failing_since = None;
        self.tell(Service::Running(mode));
    }

    /// Waits until `caught_up`, but only for a partner that has stepped down, not for a silent one.
    pub async fn catch_up(
        &mut self,
        caught_up: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        let partner = self.node.ask(|_, node, _| node.station()?.partner());
        if partner.await.flatten().is_some() {
            self.changing("taking the partner's last writes");
            match timeout(HANDOVER_LIMIT, caught_up).await {
                Ok(outcome) => outcome?,
                Err(_) => warn!("{}: it may lack the partner's last writes", self.name),
            }
        }
        Ok(())
    }

    fn tell(&mut self, service: Service) {
        if self.told.replace(service.clone()) != Some(service.clone()) {
            let name = self.name;
            self.node
                .tell(move |now, node| node.with_station(now, |it| it.set_service(name, service)));
        }
    }
}

/// Once `mode` is closed, it stops the server and returns.
pub async fn supervise<S: Supervised>(
    mut server: S,
    mut journal: Store,
    node: Handle,
    mut mode: Receiver<Mode>,
) {
    let mut progress = Progress {
        name: S::NAME,
        node,
        told: None,
        failing_since: None,
    };
    let mut last_error = String::new();
    loop {
        let wanted = *mode.borrow_and_update();
        let attempt = async {
            let Err(error) = match wanted {
                Mode::Active => server.lead(&mut journal, &mut progress).await,
                Mode::Standby => server.follow(&mut progress).await,
            };
            // Some errors repeat their causes.
            let mut causes: Vec<_> = error.chain().map(ToString::to_string).collect();
            causes.dedup();
            let error = causes.join(": ");
            if error != last_error {
                warn!("{}: {error}", S::NAME);
            }
            let has_failed = progress
                .failing_since
                .get_or_insert_with(Instant::now)
                .elapsed()
                >= PATIENCE;
            match has_failed {
                true => progress.tell(Service::Failed(error.clone())),
                false => progress.changing("restarting"),
            }
            last_error = error;
            sleep(if has_failed { RETRY * 10 } else { RETRY }).await;
        };
        tokio::select! {
            biased;
            changed = mode.changed() => match changed {
                Ok(()) => (progress.told, progress.failing_since) = (None, None),
                Err(_) => return server.stop().await,
            },
            () = attempt => {}
        }
    }
}

/// Where one server lives, and how it is run.
pub struct Home {
    pub folder: PathBuf,
    pub port: u16,
    pub partner: (IpAddr, u16),
    pub password: String,
    bin_dir: PathBuf,
    owner: Option<(Uid, Gid)>,
    /// What stops the server with nothing lost.
    stop_signal: Signal,
    child: Option<Child>,
}

/// What tells one kind of server from another.
pub struct Kind {
    pub name: &'static str,
    pub config: fn(&StationConfig) -> &Option<Database>,
    pub programs: &'static [&'static str],
    /// Where else they may be, besides on the `PATH`.
    pub usual_dirs: Vec<PathBuf>,
    pub package: String,
    pub stop_signal: Signal,
}

pub fn password_file(name: &str, state_dir: &Path) -> PathBuf {
    state_dir.join(format!("{name}.password"))
}

pub fn password(name: &str, key: &Key, state_dir: &Path) -> anyhow::Result<String> {
    let path = password_file(name, state_dir);
    match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            Ok(hex::encode(key.sign(Purpose::Password, name.as_bytes())))
        }
        kept => {
            let kept = kept
                .with_context(|| format!("cannot read {}", path.display()))?
                .trim()
                .to_owned();
            let is_plain = !kept.is_empty() && kept.bytes().all(|it| it.is_ascii_alphanumeric());
            anyhow::ensure!(
                is_plain,
                "{} must hold only letters and digits",
                path.display()
            );
            Ok(kept)
        }
    }
}

impl Home {
    /// `None` if the station has no such server.
    pub fn open(
        kind: Kind,
        plan: &StationPlan,
        key: &Key,
        state_dir: &Path,
    ) -> anyhow::Result<Option<Self>> {
        let partner = plan
            .partner
            .as_ref()
            .and_then(|(ip, it)| Some((*ip, (kind.config)(it).as_ref()?.port)));
        let (Some(config), Some(partner), name) = ((kind.config)(&plan.config), partner, kind.name)
        else {
            return Ok(None);
        };
        let on_path = which::which(kind.programs[0])
            .ok()
            .and_then(|it| Some(it.canonicalize().ok()?.parent()?.to_owned()));
        let mut dirs = config
            .bin_dir
            .clone()
            .map_or_else(
                || on_path.into_iter().chain(kind.usual_dirs).collect(),
                |it| vec![it],
            )
            .into_iter();
        let bin_dir = dirs.find(|dir| kind.programs.iter().all(|it| dir.join(it).is_file())).with_context(|| {
            format!("cannot find {}; install the package {}, or set bin_dir under [node.station.{name}]", kind.programs.join(", "), kind.package)
        })?;
        let owner = Uid::effective().is_root().then(|| {
            let user = User::from_name(&config.user)?.filter(|it| !it.uid.is_root());
            user.map(|it| (it.uid, it.gid)).with_context(|| {
                format!("{name} must not run as root, and there is no other user {:?}; set user under [node.station.{name}]", config.user)
            })
        });
        let home = Self {
            folder: std::path::absolute(state_dir.join(name))?,
            port: config.port,
            partner,
            password: password(name, key, state_dir)?,
            bin_dir: std::path::absolute(bin_dir)?,
            owner: owner.transpose()?,
            stop_signal: kind.stop_signal,
            child: None,
        };
        home.claim_folder()
            .with_context(|| format!("cannot keep {name} in {}", home.folder.display()))?;
        Ok(Some(home))
    }

    fn claim_folder(&self) -> anyhow::Result<()> {
        if !self.folder.join(MARKER).exists() {
            match DirBuilder::new().mode(0o700).create(&self.folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    let is_empty = fs::read_dir(&self.folder)?.next().is_none();
                    ensure!(
                        is_empty,
                        "Greylag did not make that folder; move it, or choose another --state-dir"
                    );
                }
                made => made?,
            }
            self.write(MARKER, "")?;
        }
        if let Some((uid, gid)) = self.owner {
            chown(&self.folder, Some(uid.as_raw()), Some(gid.as_raw()))?;
            for parent in self.folder.ancestors().skip(1) {
                let metadata = parent.metadata()?;
                let bits = [
                    (metadata.uid() == uid.as_raw(), 0o100),
                    (metadata.gid() == gid.as_raw(), 0o010),
                    (true, 0o001),
                ];
                let may_enter = bits
                    .iter()
                    .any(|&(applies, bit)| applies && metadata.mode() & bit != 0);
                ensure!(
                    may_enter,
                    "its user may not enter {0}; run `chmod o+x {0}`, or choose another --state-dir",
                    parent.display()
                );
            }
        }
        Ok(())
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap_or_default()
    }

    /// Writes a file that only the server's user can read.
    pub fn write(&self, name: &str, text: &str) -> std::io::Result<()> {
        let path = self.folder.join(name);
        // The folder is another user's, who could leave a link here.
        let _ = fs::remove_file(&path);
        let mut file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)?;
        if let Some((uid, gid)) = self.owner {
            std::os::unix::fs::fchown(&file, Some(uid.as_raw()), Some(gid.as_raw()))?;
        }
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::File::open(&self.folder)?.sync_all()
    }

    /// One of the server's programs, to run as its user and for no longer than this daemon.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("/proc/self/exe");
        command.args([
            "run-as",
            &std::process::id().to_string(),
            self.stop_signal.as_str(),
        ]);
        command.args(self.owner.map(|(uid, gid)| format!("--owner={uid}:{gid}")));
        command.arg("--").arg(self.bin_dir.join(program));
        // The user's own PG variables must not redirect anything, nor Ctrl-C reach the server first.
        command
            .env_clear()
            .current_dir(&self.folder)
            .process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    pub fn is_running(&mut self) -> bool {
        self.child.take_if(|it| !matches!(it.try_wait(), Ok(None)));
        self.child.is_some()
    }

    pub fn start(&mut self, command: &mut Command) -> anyhow::Result<()> {
        // A server would settle for the addresses that are free.
        let port = self.port;
        TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).with_context(|| {
            format!("cannot listen on port {port}; stop what does, or set another `port`")
        })?;
        self.child = Some(command.stdout(std::io::stderr()).spawn()?);
        Ok(())
    }

    /// Tries for a while, and for as long as the server says that it is reading its data.
    pub async fn connect<T, F: Future<Output = anyhow::Result<T>>>(
        &mut self,
        connect: impl Fn() -> F,
        is_starting: fn(&anyhow::Error) -> bool,
    ) -> anyhow::Result<T> {
        let began = Instant::now();
        let mut give_up = began + ANSWER;
        loop {
            match self.ask(connect()).await {
                Ok(connection) => return Ok(connection),
                Err(_) if !self.is_running() => {
                    bail!("the server has stopped; its own lines in the log say why")
                }
                Err(error) if is_starting(&error) => give_up = Instant::now() + ANSWER,
                Err(error) if Instant::now() >= give_up => return Err(error),
                Err(_) => {}
            }
            // PostgreSQL logs each try.
            sleep((began.elapsed() / 20).clamp(POLL, ANSWER)).await;
        }
    }

    pub async fn stop(&mut self) {
        if let Some(child) = &mut self.child {
            child
                .id()
                .map(|id| kill(Pid::from_raw(id as i32), self.stop_signal));
            if timeout(STOP_LIMIT, child.wait()).await.is_err() {
                let _ = child.kill().await;
            }
        }
        self.child = None;
    }

    /// Asks the running server something, and kills it if it is stuck.
    pub async fn ask<T, E: Into<anyhow::Error>>(
        &mut self,
        question: impl Future<Output = Result<T, E>>,
    ) -> anyhow::Result<T> {
        let Ok(answer) = timeout(ANSWER, question).await else {
            self.child.as_mut().map(Child::start_kill);
            bail!("the server has not answered for {ANSWER:?}");
        };
        answer.map_err(Into::into)
    }
}

/// Runs a program to its end, and yields what it printed. It is killed if the caller gives up on it.
pub async fn finish(command: &mut Command) -> anyhow::Result<String> {
    let output = command.kill_on_drop(true).output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{}",
        complaint.trim().replace('\n', " ")
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The child's half of [`Home::command`]. A change of user would undo the signal, so that comes first.
pub fn run_as(
    parent: u32,
    signal: Signal,
    owner: Option<(u32, u32)>,
    words: &[OsString],
) -> anyhow::Result<()> {
    if let Some((uid, gid)) = owner {
        setgroups(&[])?;
        setgid(gid.into())?;
        setuid(uid.into())?;
    }
    // A daemon that is not root may have been granted some.
    caps::clear(None, caps::CapSet::Ambient)?;
    set_pdeathsig(signal)?;
    ensure!(
        parent_id() == parent,
        "process {parent} is no longer the parent"
    );
    Err(std::process::Command::new(&words[0])
        .args(&words[1..])
        .exec())
    .with_context(|| format!("cannot run {}", words[0].display()))
}
