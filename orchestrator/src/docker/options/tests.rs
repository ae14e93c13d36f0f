//! The parsers on their own. An end-to-end test compares the whole request with that of Docker's client.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn mistakes_are_refused_with_the_option_and_an_example() {
    let options = ContainerOptions { ports: vec!["80:http".into()], ..Default::default() };
    let problem = apply(&options, &mut ContainerCreateBody::default()).unwrap_err();
    assert_eq!(problem.message, "cannot use `--publish 80:http`: `http` is not a port or a range of ports");
    assert!(problem.hint.unwrap().contains("--publish 127.0.0.1:8080:80/tcp"));

    for port in ["", "70000", "1-2:1-3", "host:1:2", "80/icmp", "9-8"] {
        assert!(network::ports(port).is_err(), "{port}");
    }
    for mount in ["", "source=a", "target=/a,colour=red", "type=disk,target=/a", "target=/a,ro=maybe"] {
        assert!(mounts::mount(mount).is_err(), "{mount}");
    }
    for limit in ["nofile", "files=1", "nofile=2:1", "nofile=-1:1", "nofile=1:2:3"] {
        assert!(limits::ulimit(limit).is_err(), "{limit}");
    }
    assert!(environment::lines(b"# note\rA=1\r").is_err() && environment::lines(b"\xff\xfeA\0").is_err());
    for size in ["", "g", "-1", "1x", "1gg", "99999999p"] {
        assert!(limits::size(size).is_err(), "{size}");
    }
    assert!(devices::gpus("device=0,1").is_err() && devices::device("dri").is_err() && mounts::volume(":/a").is_err());
}

#[test]
fn gpus_are_counted_or_listed() {
    assert_eq!(devices::gpus("all").unwrap().count, Some(-1));
    let listed = devices::gpus(r#""device=0,2",capabilities=compute"#).unwrap();
    assert_eq!((listed.count, listed.device_ids.unwrap()), (None, vec!["0".into(), "2".into()]));
    assert_eq!(listed.capabilities.unwrap(), [["compute", "gpu"]]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_text_makes_a_parser_panic(text in r#"([-=:,/."\[\] é0-9]|type|target|device|nofile|name|g|tmpfs-mode){0,12}"#) {
        let _ = (network::ports(&text), network::network(&text), mounts::mount(&text), mounts::volume(&text));
        let _ = (devices::device(&text), devices::gpus(&text), limits::size(&text), limits::ulimit(&text));
        let _ = environment::lines(text.as_bytes());
    }

    #[test]
    fn ranges_of_ports_pair_up(outside in 1..60_000_u16, inside in 1..60_000_u16, more in 0..20_u16, v6: bool) {
        let (written, address) = if v6 { ("[::1]", "::1") } else { ("10.0.0.1", "10.0.0.1") };
        let ports = network::ports(&format!("{written}:{outside}-{}:{inside}-{}/udp", outside + more, inside + more)).unwrap();
        prop_assert_eq!(ports.len(), usize::from(more) + 1);
        for ((port, binding), step) in ports.into_iter().zip(0..) {
            prop_assert_eq!(port, format!("{}/udp", inside + step));
            prop_assert_eq!((binding.host_ip.unwrap(), binding.host_port.unwrap()), (address.into(), (outside + step).to_string()));
        }
    }

    #[test]
    fn sizes_are_binary(number in 0..8000_i64, power in 1..5_usize, suffix in "|b|B|iB") {
        let text = format!("{number}{}{suffix}", ["k", "M", "g", "T"][power - 1]);
        prop_assert_eq!(limits::size(&text), Ok(number << (10 * power)));
    }

    #[test]
    fn a_quoted_field_keeps_any_path(path in "/[ -~]{0,20}") {
        let mount = mounts::mount(&format!("type=bind,\"src={}\",dst=/data,ro", path.replace('"', "\"\""))).unwrap();
        prop_assert_eq!((mount.source, mount.read_only), (Some(path), Some(true)));
    }

    #[test]
    fn a_file_means_the_same_however_it_was_saved(
        variables in prop::collection::vec("[A-Z_]{1,8}=[ -~é]{0,12}", 0..6),
        mark in "\u{feff}?",
        newline in "\r?\n",
        filler in "|# note| \t",
    ) {
        let text = format!("{mark}{}", variables.join(&format!("{newline}{filler}{newline}  ")));
        prop_assert_eq!(environment::lines(text.as_bytes()), Ok(variables));
    }
}
