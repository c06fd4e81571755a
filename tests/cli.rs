//! The `coreshard` binary as a user runs it. Nothing here depends on how fast it is.

use std::process::{Command, Output};

use serde_json::Value;

/// Runs the binary under `timeout`, so that a hang fails its test and names its flags.
fn coreshard(arguments: &str) -> Output {
    let mut command = Command::new("timeout");
    command.args(["--verbose", "60", env!("CARGO_BIN_EXE_coreshard")]);
    command.args(arguments.split_whitespace()).output().unwrap()
}

fn stdout_of(arguments: &str) -> String {
    let output = coreshard(arguments);
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a short benchmark, which must read values and find none of them wrong.
fn bench(flags: &str) -> Value {
    let json = stdout_of(&format!("bench --json --seconds 0.02 {flags}"));
    let report: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(report["errors"], 0, "{flags}");
    assert!(report["reads_checked"].as_u64().unwrap() > 0, "{flags}");
    report
}

fn assert_refused(arguments: &str, cause: &str) {
    let output = coreshard(arguments);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && output.stdout.is_empty(), "{arguments} ran");
    assert!(message.contains(cause) && !message.contains("panicked"), "{arguments}: {message}");
}

#[test]
fn every_workload_runs_in_batches_and_in_single_calls() {
    for workload in ["ycsb-a", "ycsb-b", "ycsb-c", "ycsb-d", "ycsb-e", "ycsb-f", "counter", "churn"]
    {
        for calls in ["--batch 64", "--batch 1 --callers threads"] {
            let report = bench(&format!("--keys 2000 --workload {workload} {calls}"));
            assert_eq!(report["workload"], workload);
        }
    }
}

#[test]
fn every_kind_of_caller_runs() {
    for callers in ["on-core", "threads", "async"] {
        for batch in [1, 10] {
            let flags =
                format!("--keys 2000 --workload ycsb-a --callers {callers} --batch {batch}");
            assert_eq!(bench(&format!("{flags} --shared"))["callers"], callers);
        }
    }
}

#[test]
fn records_of_any_size_survive_read_modify_writes() {
    for (key, value) in
        [("24", "96"), ("10-40", "16-200"), ("1", "0"), ("3", "1-12"), ("9", "70000")]
    {
        for batch in [1, 8] {
            let sizes = format!("--key-size {key} --value-size {value}");
            bench(&format!("--keys 200 --workload ycsb-f --shared --batch {batch} {sizes}"));
        }
    }
}

#[test]
fn scans_default_to_single_calls_from_threads_on_an_ordered_table() {
    let report = bench("--keys 2000 --workload ycsb-e");
    assert_eq!(report["ordered"], true);
    assert_eq!(report["callers"], "threads");
    assert_eq!(report["batch"], 1);
    assert_eq!(report["reshapes"], 0);
    assert!(report["reads_checked"].as_u64() > report["operations"].as_u64().map(|all| 10 * all));
}

#[test]
fn scans_take_keys_of_every_shape() {
    for (key, value) in [("20", "8"), ("24", "96"), ("8-40", "0-200")] {
        bench(&format!("--keys 2000 --workload ycsb-e --key-size {key} --value-size {value}"));
    }
}

#[test]
fn every_kind_of_caller_runs_while_shards_are_reshaped() {
    for callers in ["on-core", "threads", "async"] {
        for work in ["ycsb-a", "ycsb-e", "ycsb-e --batch 16", "counter --ordered"] {
            let flags =
                format!("--keys 20K --reshard --shared --callers {callers} --workload {work}");
            assert!(bench(&flags)["reshapes"].as_u64().unwrap() > 0, "{flags}");
        }
    }
}

#[test]
fn the_text_report_counts_reshapes() {
    let text = stdout_of("bench --keys 2000 --seconds 0.02 --reshard");
    assert!(text.contains("reshapes") && !text.contains(" 0 completed"), "{text}");
}

#[test]
fn the_json_has_its_figures() {
    let report = bench("--keys 50K --backend threads");
    assert_eq!(report["backend"], "threads");
    assert!(report["ops_per_sec"].as_f64().unwrap() > 0.0);
    assert!(report["bytes_per_key"].as_f64().unwrap() >= 16.0);
    let latency =
        ["p50", "p99", "p999", "max"].map(|name| report["latency_ns"][name].as_u64().unwrap());
    assert!(latency[0] > 0 && latency.is_sorted(), "{latency:?}");
    let shares = report["ways"].as_object().unwrap().values().map(|share| share.as_f64().unwrap());
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn mail_only_mails_everything() {
    let report = bench("--keys 2000 --callers threads --mail-only");
    assert_eq!(report["ways"]["mailed"], 1.0);
}

#[test]
fn the_text_report_has_its_figures() {
    let text = stdout_of("bench --keys 2000 --seconds 0.02");
    for expected in
        ["ycsb-b", "dedicated", "batches of 64", "ops/s", "p99", "bytes per key", " 0 errors"]
    {
        assert!(text.contains(expected), "no `{expected}` in:\n{text}");
    }
}

#[test]
fn bad_flags_are_refused_with_their_cause() {
    for (flags, cause) in [
        ("--workload ycsb-z", "ycsb-a"),
        ("--keys 0", "--keys"),
        ("--batch 0", "--batch"),
        ("--seconds nan", "--seconds"),
        ("--key-size 70000", "limit"),
        ("--value-size 20-10", "backwards"),
        ("--key-size 1 --keys 257", "only 256 keys"),
        ("--key-size 4 --workload churn", "8 or more"),
        ("--key-size 4 --workload ycsb-e", "8 or more"),
        ("--workload counter --value-size 100", "--value-size 8"),
        ("--keys 2G --value-size 60000000", "memory"),
        ("--cpus 60000", "CPU 60000"),
        ("--dedicated --shared", "cannot be used with"),
        ("--caller-cpus 0", "--callers threads"),
    ] {
        assert_refused(&format!("bench {flags}"), cause);
    }
}

#[cfg(not(feature = "peers"))]
#[test]
fn compare_names_the_feature_that_it_needs() {
    assert_refused("compare --quick", "--features peers");
}

#[cfg(feature = "peers")]
#[test]
fn compare_prints_every_cell_that_it_lists() {
    let cells = "compare --large-keys 3K --small-keys 1K strings,uniform,50w hot churn/3K/24 load/3K/8 \
                 stalls/3K/default memory/3K/8 idle 1K/integers 1K/text \
                 1K/hash/default 1K/key-ranges/dedicated";
    let names = stdout_of(&format!("{cells} --list"));
    let tables = stdout_of(&format!("{cells} --rounds 2 --round-seconds 0.005"));
    assert_eq!(names.lines().count(), 31);
    for name in names.lines() {
        assert!(tables.contains(&format!("| `{name}` |")), "no {name} in:\n{tables}");
    }
    assert!(!tables.contains("NaN"), "{tables}");
    assert_refused("compare no-such-cell", "no cell matches");
}
