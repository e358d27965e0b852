//! ToolClad's `block_internal`, and the addresses that no contract is aimed at.

use std::net::{IpAddr, ToSocketAddrs};
use std::time::Duration;

use ipnet::{IpNet, Ipv6Net};

use super::kinds::{is_host, range};

/// A cloud's metadata service is here, and hands out the machine's credentials.
const LINK_LOCAL: &str = "169.254.0.0/16 fe80::/10";
const METADATA_HOST: &str = "metadata.google.internal";
const INTERNAL_RANGES: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 \
    192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 \
    ::/127 2001:db8::/32 fc00::/7";
const INTERNAL_DOMAINS: &str = "localhost local internal home.arpa lan intranet corp private";
const LOOKUP_TIME: Duration = Duration::from_secs(5);

/// Which hosts a value may name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    NotLinkLocal,
    Public,
}

/// The host of a URL, or else all of `target`, in lower case.
pub(super) fn host_of(target: &str) -> String {
    let authority = target
        .split_once("://")
        .filter(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        .and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
    authority.map_or(target, without_port).to_ascii_lowercase()
}

pub(super) fn without_port(authority: &str) -> &str {
    authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(host, _)| host.trim_matches(['[', ']']))
}

/// Checks what can be told with no lookup. The error follows an argument's name.
pub(super) fn check(host: &str, reach: Reach) -> Result<(), String> {
    if let Some(range) = range(host) {
        return check_range(range, reach);
    }
    // A resolver reads 127.1, 2130706433 and 0x7f.1 as addresses.
    let last = host.rsplit('.').next().unwrap_or_default();
    if !is_host(host) || last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err("must name a host, or an address in its usual form".into());
    }
    let is_within = |domain: &str| host == domain || host.ends_with(&format!(".{domain}"));
    if host == METADATA_HOST {
        return Err("names a cloud's metadata service".into());
    } else if reach == Reach::Public && INTERNAL_DOMAINS.split(' ').any(is_within) {
        return Err("names an internal host, which block_internal refuses".into());
    }
    // Wildcard DNS services answer 10.0.0.1.NAME and 10-0-0-1.NAME with that address.
    let dotted = Vec::from_iter(host.split('.').take(4)).join(".");
    let dashed = host.split('.').next().unwrap_or_default().replace('-', ".");
    [dotted, dashed]
        .iter()
        .filter_map(|text| range(text))
        .try_for_each(|range| check_range(range, reach))
}

/// Checks that a name has only public addresses. One that cannot be looked up is refused.
pub(super) async fn look_up(host: &str) -> Result<(), String> {
    if range(host).is_some() {
        return Ok(());
    }
    let name = (host.to_owned(), 0_u16);
    let lookup = tokio::task::spawn_blocking(move || name.to_socket_addrs());
    match tokio::time::timeout(LOOKUP_TIME, lookup).await {
        Ok(Ok(Ok(found))) => check_answers(&Vec::from_iter(found.map(|socket| socket.ip()))),
        _ => check_answers(&[]),
    }
}

fn check_answers(addresses: &[IpAddr]) -> Result<(), String> {
    if addresses.is_empty() {
        return Err("names a host that cannot be looked up, which block_internal refuses".into());
    }
    addresses.iter().try_for_each(|&address| check_range(address.into(), Reach::Public))
}

fn check_range(given: IpNet, reach: Reach) -> Result<(), String> {
    let given = as_ipv6(given);
    let overlaps = |table: &str| {
        let mut ranges = table.split(' ').filter_map(range).map(as_ipv6);
        ranges.any(|listed| listed.contains(&given) || given.contains(&listed))
    };
    if overlaps(LINK_LOCAL) {
        Err("reaches a link-local address, which no contract may".into())
    } else if reach == Reach::Public && overlaps(INTERNAL_RANGES) {
        Err("reaches an internal address, which block_internal refuses".into())
    } else {
        Ok(())
    }
}

/// So that `::ffff:10.0.0.1` is `10.0.0.1`.
fn as_ipv6(range: IpNet) -> Ipv6Net {
    match range {
        IpNet::V4(range) => {
            Ipv6Net::new_assert(range.addr().to_ipv6_mapped(), range.prefix_len() + 96)
        }
        IpNet::V6(range) => range,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_range_parses() {
        assert!(
            LINK_LOCAL
                .split(' ')
                .chain(INTERNAL_RANGES.split(' '))
                .all(|text| range(text).is_some())
        );
    }

    #[test]
    fn a_name_needs_an_address_and_every_one_must_be_public() {
        let (public, internal) = (IpAddr::from([11, 0, 0, 1]), IpAddr::from([10, 0, 0, 1]));
        assert_eq!(check_answers(&[public]), Ok(()));
        assert!(check_answers(&[public, internal]).unwrap_err().contains("an internal address"));
        assert!(check_answers(&[]).unwrap_err().contains("cannot be looked up"));
    }
}
