//! The way through the `ssh` program, which runs `docker system dial-stdio` on the other host.

use bollard::{API_DEFAULT_VERSION, Docker, KnownHosts, SshOptions, errors::Error};
use url::Url;

use super::{CALL_TIMEOUT, fault::Lack};

pub fn client(url: &Url) -> Result<Docker, Error> {
    let path = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
    if !std::env::split_paths(&path).any(|folder| folder.join("ssh").is_file()) {
        let why = "there is no `ssh` program on the PATH, and Tidegate's image has none; run the binary on a host \
                    that has OpenSSH, forward the engine's socket, or use TLS";
        return Err(Lack(why.into()).into());
    }
    // The default is to trust whichever key is shown first.
    let options = SshOptions::new().with_known_hosts_check(KnownHosts::Strict);
    Docker::connect_with_ssh_options(url.as_str(), CALL_TIMEOUT, API_DEFAULT_VERSION, options)
}

/// The cause in what `ssh` printed, if it is one that lasts.
pub fn explain(said: &str) -> Option<&'static str> {
    let causes = [
        (
            "IDENTIFICATION HAS CHANGED",
            "its host key is not the one in known_hosts; find out why before you replace that",
        ),
        (
            "Host key verification failed",
            "its host key is unknown; check it and add it to known_hosts, as a first `ssh` does",
        ),
        (
            "Permission denied (",
            "the ssh key was refused; check the user, and give a key with no passphrase or an agent",
        ),
        ("Too many authentication failures", "every ssh key was refused; name the right one with `IdentityFile`"),
        ("Could not resolve", "its name does not resolve"),
        ("Bad configuration option", "ssh's config file has a bad option"),
        ("Bad owner or permissions", "ssh's config file has the wrong owner or mode"),
    ];
    causes.into_iter().find(|(sign, _)| said.contains(sign)).map(|(_, cause)| cause)
}
