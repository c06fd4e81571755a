//! How much memory this process may use before the kernel kills it.

use std::fs;
use std::path::Path;

use crate::raw::system;

/// The least of the machine's memory and the limits of the process's cgroups.
pub(crate) fn usable_memory_bytes() -> Option<usize> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(&groups, |file| fs::read_to_string(file).ok());
    system::physical_memory_bytes().into_iter().chain(limit).min()
}

fn cgroup_limit(groups: &str, read: impl Fn(&Path) -> Option<String>) -> Option<usize> {
    let limit_of_line = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit_of = |group| read(&Path::new(mount).join(group).join(file))?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit_of).min()
    };
    groups.lines().filter_map(limit_of_line).min()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tightest_ancestor_counts_in_both_cgroup_versions() {
        let read = |file: &std::path::Path| match file.to_str()? {
            "/sys/fs/cgroup/pod/app/memory.max" => Some("max\n".into()),
            "/sys/fs/cgroup/pod/memory.max" => Some("500\n".into()),
            "/sys/fs/cgroup/memory/memory.limit_in_bytes" => Some("700\n".into()),
            _ => None,
        };
        assert_eq!(super::cgroup_limit("0::/pod/app\n", read), Some(500));
        assert_eq!(super::cgroup_limit("5:cpu:/x\n4:memory:/docker/x\n", read), Some(700));
        assert_eq!(super::cgroup_limit("0::/other\n", read), None);
    }
}
