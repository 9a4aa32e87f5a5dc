//! Every file that a command writes: beside its target first, then renamed over it.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::path::{self, Component, Path, PathBuf, Prefix};

use tempfile::TempPath;

/// More than one turn of a socket loop writes, so that a killed recording ends with a whole record.
const BUFFER_BYTES: usize = 1 << 20;
/// As many symbolic links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A buffered output that leaves the file at its path as it was until [`commit`](Self::commit).
/// Dropped before that, it leaves nothing behind. Its errors name the path.
///
/// A symbolic link is followed and stays a link. Other hard links keep the old contents. The new file
/// has the permissions of the old one. Pipes and devices cannot be renamed, and are written directly.
pub struct OutputFile {
    path: PathBuf,
    out: BufWriter<Destination>,
}

enum Destination {
    /// Nothing is written yet, so a process that is killed now leaves no temporary file.
    Planned {
        target: PathBuf,
    },
    Staged {
        target: PathBuf,
        file: File,
        temporary: TempPath,
    },
    Direct(Box<dyn Write + Send>),
}

impl OutputFile {
    /// Fails at once if the path cannot be written, so that no run is wasted.
    pub fn create(path: &Path) -> io::Result<Self> {
        let destination = Destination::open(path).map_err(|error| failure(path, error))?;
        Ok(Self { path: path.into(), out: BufWriter::with_capacity(BUFFER_BYTES, destination) })
    }

    /// As [`create`](Self::create), and `-` is standard output.
    pub fn create_or_stdout(path: &Path) -> io::Result<Self> {
        if path != Path::new("-") {
            return Self::create(path);
        }
        let stdout = Destination::Direct(Box::new(io::stdout()));
        Ok(Self { path: path.into(), out: BufWriter::with_capacity(BUFFER_BYTES, stdout) })
    }

    /// Whether [`commit`](Self::commit) would take the place of a file.
    pub fn would_replace(&self) -> bool {
        match self.out.get_ref() {
            Destination::Planned { target } | Destination::Staged { target, .. } => target.exists(),
            Destination::Direct(_) => false,
        }
    }

    /// Flushes, and puts the file in its place. Later writes go to it there, and later calls only
    /// flush, so a live recording calls this whenever it has recorded something.
    pub fn commit(&mut self) -> io::Result<()> {
        self.flush()?;
        self.out.get_mut().rename().map_err(|error| failure(&self.path, error))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).map_err(|error| failure(&self.path, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(|error| failure(&self.path, error))
    }
}

/// Only standard output may be closed early without an error, as `| head` does.
fn failure(path: &Path, error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::Interrupted => error,
        io::ErrorKind::BrokenPipe if path == Path::new("-") => error,
        _ => io::Error::other(format!("cannot write {path:?}: {error}")),
    }
}

impl Destination {
    fn open(path: &Path) -> io::Result<Self> {
        let target = follow_links(path)?;
        if is_stream_name(&target) || target.metadata().is_ok_and(|old| !old.is_file()) {
            return Ok(Self::Direct(Box::new(File::options().append(true).open(path)?)));
        }
        // A rename would get past a file's write protection, so that is tested here.
        match File::options().write(true).open(&target) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => drop(create_beside(&target)?),
        }
        Ok(Self::Planned { target })
    }

    fn writer(&mut self) -> io::Result<&mut dyn Write> {
        match self {
            Self::Planned { target } => {
                let (file, temporary) = create_beside(target)?;
                *self = Self::Staged { target: target.clone(), file, temporary };
                self.writer()
            }
            Self::Staged { file, .. } => Ok(file),
            Self::Direct(out) => Ok(out),
        }
    }

    fn rename(&mut self) -> io::Result<()> {
        self.writer()?;
        let Self::Staged { target, file, .. } = self else { return Ok(()) };
        // Without this, a power cut could leave the name on a file whose bytes never reached the disk.
        file.sync_all()?;
        let planned = Self::Planned { target: target.clone() };
        if let Self::Staged { target, file, temporary } = std::mem::replace(self, planned) {
            temporary.persist(target)?;
            *self = Self::Direct(Box::new(file));
        }
        Ok(())
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Self::Direct(out) = self { out.flush() } else { Ok(()) }
    }
}

/// Where a path leads, whether or not a file is there yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        if is_stream_name(&path) || !path.is_symlink() {
            return Ok(path);
        }
        path = path.with_file_name(fs::read_link(&path)?);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// Whether an absolute path names a device or pipe of Windows, or an open descriptor of Unix. The
/// latter may lead to a plain file, which the shell holds open and would lose sight of in a rename.
fn is_stream_name(path: &Path) -> bool {
    match path.components().next() {
        Some(Component::Prefix(prefix)) => matches!(prefix.kind(), Prefix::DeviceNS(_)),
        _ => {
            let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
            folder
                .is_some_and(|folder| folder == Path::new("/dev/fd") || folder.starts_with("/proc"))
        }
    }
}

/// An empty file in the target's folder, since a rename cannot leave its file system.
fn create_beside(target: &Path) -> io::Result<(File, TempPath)> {
    let folder = target.parent().unwrap_or(target);
    let create = |path: &Path| File::create_new(path);
    let made =
        tempfile::Builder::new().prefix(".uewire-").suffix(".tmp").make_in(folder, create)?;
    if let Ok(old) = target.metadata() {
        inherit(made.as_file(), &old)?;
    }
    Ok(made.into_parts())
}

fn inherit(file: &File, old: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away. Anyone else keeps it, in the old group if they are in that.
        _ = fchown(file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(file, None, Some(old.gid())));
    }
    file.set_permissions(old.permissions())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(path: &Path, text: &str) -> OutputFile {
        let mut out = OutputFile::create(path).unwrap();
        out.write_all(text.as_bytes()).and_then(|()| out.flush()).unwrap();
        out
    }

    fn read(path: &Path) -> String {
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn the_old_file_stays_until_the_commit_and_later_writes_follow_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        fs::write(&path, "old").unwrap();
        drop(write(&path, "dropped"));
        assert_eq!((read(&path).as_str(), folder.path().read_dir().unwrap().count()), ("old", 1));

        let mut out = write(&path, "new");
        assert_eq!(read(&path), "old");
        out.commit().unwrap();
        out.write_all(b"er").and_then(|()| out.commit()).unwrap();
        assert_eq!((read(&path).as_str(), folder.path().read_dir().unwrap().count()), ("newer", 1));
    }

    #[test]
    fn a_folder_or_a_path_in_a_missing_one_is_refused_at_once() {
        let folder = tempfile::tempdir().unwrap();
        assert!(OutputFile::create(folder.path()).is_err());
        assert!(OutputFile::create(&folder.path().join("missing/out")).is_err());
    }

    #[test]
    #[cfg(unix)]
    fn links_and_permissions_outlive_a_commit() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let folder = tempfile::tempdir().unwrap();
        let [file, soft, hard] = ["file", "soft", "hard"].map(|name| folder.path().join(name));
        symlink("file", &soft).unwrap();
        write(&soft, "old").commit().unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
        fs::hard_link(&file, &hard).unwrap();

        write(&soft, "new").commit().unwrap();
        assert!(soft.is_symlink());
        assert_eq!([read(&file), read(&hard)], ["new", "old"]);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }

    #[test]
    #[cfg(unix)]
    fn an_open_descriptor_is_written_where_it_stands() {
        use std::os::fd::AsRawFd;
        let mut log = tempfile::NamedTempFile::new().unwrap();
        log.write_all(b"old ").unwrap();
        write(Path::new(&format!("/dev/fd/{}", log.as_raw_fd())), "new").commit().unwrap();
        assert_eq!(read(log.path()), "old new");
    }
}
