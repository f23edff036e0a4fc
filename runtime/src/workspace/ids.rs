//! Which ids a new tenant gets.

use std::ops::Range;

use crate::changes::IdMap;
use crate::model::Digest;

/// The ids of the copies that are no tenant's. They lie above those that `useradd` and systemd give
/// to containers, and below 2³¹, which some programs take for negative. Tenants' ranges follow.
pub const COPY_IDS: IdMap = IdMap { base: 0x7000_0000, count: 65_536 };
/// The last of them ends where systemd's range for foreign images begins.
const RANGES: u32 = (0x7FFE_0000 - COPY_IDS.base) / COPY_IDS.count - 1;

/// Every range that a tenant can have, in the order in which to try them for `name`. So a tenant
/// that is reset gets its old ids again, and others are unlikely to.
pub fn candidates(name: &str) -> impl Iterator<Item = IdMap> {
    let [a, b, c, d, ..] = *Digest::of(name.as_bytes()).bytes();
    let start = u32::from_be_bytes([a, b, c, d]) % RANGES;
    (start..start + RANGES).map(|index| from(COPY_IDS.base + (1 + index % RANGES) * COPY_IDS.count))
}

pub fn from(first: u32) -> IdMap {
    IdMap { base: first, ..COPY_IDS }
}

pub fn is_tenants(first: u32) -> bool {
    let (count, offset) = (COPY_IDS.count, first.wrapping_sub(COPY_IDS.base));
    offset.is_multiple_of(count) && (1..=RANGES).contains(&(offset / count))
}

pub fn as_range(ids: IdMap) -> Range<u64> {
    u64::from(ids.base)..u64::from(ids.base) + u64::from(ids.count)
}

/// The ids that the machine's accounts have or may hand out. `read` gives a file of /etc.
pub fn of_accounts(read: impl Fn(&str) -> String) -> Vec<Range<u64>> {
    let mut taken = Vec::new();
    for file in ["passwd", "group", "subuid", "subgid"] {
        for line in read(file).lines() {
            let fields = Vec::from_iter(line.split(':').map(|field| field.trim().parse::<u64>()));
            let span = |first: u64, count| first..first.saturating_add(count);
            match (file, &fields[..]) {
                ("subuid" | "subgid", [_, Ok(first), Ok(count)]) => {
                    taken.push(span(*first, *count))
                }
                (_, [_, _, ids @ ..]) => {
                    taken.extend(ids.iter().take(2).flatten().map(|id| span(*id, 1)));
                }
                _ => {}
            }
        }
    }
    taken
}

pub fn first_free(name: &str, taken: &[Range<u64>]) -> Option<IdMap> {
    candidates(name).find(|ids| {
        let ids = as_range(*ids);
        taken.iter().all(|other| other.end <= ids.start || ids.end <= other.start)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_avoids_accounts_and_what_they_may_hand_out() {
        let firsts = Vec::from_iter(candidates("a").take(6).map(|ids| ids.base));
        let read = |file: &str| match file {
            "passwd" => format!("a:x:{}:0::/:\nb:x:0:{}::/:\n", firsts[0] + 65_535, firsts[1]),
            "group" => format!("\n# none\nc:x:{}:\n", firsts[2] + 7),
            "subuid" => format!("d: {}:2 \r\n", firsts[3] - 1),
            _ => format!("1000:{}:65536", firsts[4]),
        };
        assert_eq!(first_free("a", &of_accounts(read)).unwrap().base, firsts[5]);
        assert!(first_free("a", &of_accounts(|_| "all:0:4294967295".into())).is_none());
    }

    #[test]
    fn tenants_ranges_lie_apart_from_the_operators_and_below_two_to_the_31() {
        let all = std::collections::BTreeSet::from_iter(candidates("a").map(|ids| ids.base));
        assert_eq!(all.len(), 4093);
        assert_eq!((all.first(), all.last()), (Some(&0x7001_0000), Some(&0x7FFD_0000)));
    }
}
