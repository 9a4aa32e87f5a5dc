use alloc::format;
use alloc::string::{String, ToString};
use core::net::{Ipv4Addr, Ipv6Addr};

use arbitrary::Unstructured;

use super::{any, one_in, pick, text, within};
use crate::url::{Url, UrlError};

/// A URL with any of its parts.
pub fn url(u: &mut Unstructured<'_>) -> Url {
    build(u).expect("every part is made to be valid")
}

/// A text without the characters that the part cannot hold.
fn part(u: &mut Unstructured<'_>, forbidden: &str) -> String {
    text(u).chars().filter(|&c| c != '?' && c != '#' && !forbidden.contains(c)).collect()
}

fn build(u: &mut Unstructured<'_>) -> Result<Url, UrlError> {
    let mut url = Url::default();
    if one_in(u, 4) {
        url.set_protocol(pick(u, &["steam", "EOS", "unreal", "7"]))?;
    }
    let host = match within(u, 0..=3_u8) {
        0 => None,
        1 => Some(Ipv4Addr::from_bits(any(u)).to_string()),
        2 => Some(Ipv6Addr::from_bits(any::<u128>(u) >> within(u, 0..=127_u8)).to_string()),
        _ => Some(pick(u, &["localhost", "play.example", "odd.umap", "."]).into()),
    };
    if let Some(host) = host {
        url.set_host(&host, if any(u) { any(u) } else { Url::DEFAULT_PORT })?;
    }
    url.set_map(&match within(u, 0..=3_u8) {
        0 => String::new(),
        1 => part(u, "/"),
        2 => format!("{}.umap", part(u, "/")),
        _ => format!("/Game/{}", part(u, "/")),
    })?;
    for _ in 0..within(u, 0..=4_u8) {
        let key = if any(u) {
            format!("k{}", part(u, "="))
        } else {
            pick(u, &["Name", "name", "listen"]).into()
        };
        url.set_option(&key, any::<bool>(u).then(|| part(u, "")).as_deref())?;
    }
    url.set_portal(&if one_in(u, 3) { part(u, "") } else { String::new() })?;
    Ok(url)
}
