//! Which addresses are on the public Internet.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;

/// From IANA's registries of special-purpose addresses. IPv6 is public only within `2000::/3`,
/// which also leaves out the ranges that embed an IPv4 address, except the two named here.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
                  192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 \
                  198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
                  ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    ranges.split_whitespace().filter_map(|range| range.parse().ok()).collect()
});

/// Whether `address` is global unicast.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        // NAT64, by which a network with only IPv6 reaches IPv4.
        IpAddr::V6(address) if let [0x64, 0xff9b, 0, 0, 0, 0, ..] = address.segments() => {
            let [.., a, b, c, d] = address.octets();
            is_public([a, b, c, d].into())
        }
        address => !NOT_PUBLIC.iter().any(|range| range.contains(&address)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_global_unicast_is_public() {
        assert_eq!(NOT_PUBLIC.len(), 21);
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.0.1 224.0.0.1 \
                       255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: \
                       2001::1 fd00::1 fe80::1 ff02::1";
        let public = "1.2.3.4 172.32.0.1 223.255.255.255 ::ffff:1.2.3.4 64:ff9b::1.2.3.4 2a00::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
