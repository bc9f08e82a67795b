//! Who is in a consumer group, and which partitions they hold.

use rdkafka::groups::GroupInfo;

use super::lag::PartitionId;

#[derive(Clone, Default)]
pub(super) struct Members {
    pub count: u32,
    pub rebalancing: bool,
    /// The partitions of each member. Empty during a rebalance.
    pub held: Vec<Vec<PartitionId>>,
}

impl Members {
    /// `None` for a group that the broker lists but will not describe, as with the `consumer` group protocol.
    pub fn of(group: &GroupInfo) -> Option<Self> {
        let held = match group.state() {
            "" | "Dead" => return None,
            "Stable" => group.members().iter().filter_map(|member| assigned(member.assignment()?)).collect(),
            _ => Vec::new(),
        };
        let rebalancing = !matches!(group.state(), "Stable" | "Empty");
        Some(Self { count: group.members().len() as u32, rebalancing, held })
    }
}

/// Decodes a ConsumerProtocolAssignment: a version, then topics, each with its partitions.
fn assigned(mut bytes: &[u8]) -> Option<Vec<PartitionId>> {
    fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
        bytes.split_off(..N)?.try_into().ok()
    }
    let bytes = &mut bytes;
    let _version = take::<2>(bytes)?;
    let mut partitions = Vec::new();
    for _ in 0..i32::from_be_bytes(take(bytes)?) {
        let length = usize::from(u16::from_be_bytes(take(bytes)?));
        let topic = str::from_utf8(bytes.split_off(..length)?).ok()?;
        for _ in 0..i32::from_be_bytes(take(bytes)?) {
            partitions.push((topic.to_owned(), i32::from_be_bytes(take(bytes)?)));
        }
    }
    Some(partitions)
}
