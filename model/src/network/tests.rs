use proptest::prelude::*;

use super::*;
use crate::{LinkLayer, Megabytes, PortId, PortState, Timestamp, Vitals};

/// From words such as `eth0=10.0.0.1`, `~docker0=172.17.0.1` (no hardware), `mlx5_0:1` and `!mlx5_1:1` (down). The
/// first is the agent's address.
fn node(words: &str) -> Node {
    let mut node = Node::joined("n".parse().unwrap(), String::new(), Timestamp(0));
    let mut vitals = Vitals { is_name_loopback: words.contains("debian"), ..Vitals::default() };
    for word in words.split(' ') {
        let is_sound = !word.starts_with(['~', '!']);
        let word = word.trim_start_matches(['~', '!']);
        if let Some((name, address)) = word.split_once('=') {
            let address = address.parse().unwrap();
            node.address.get_or_insert((address, 1).into());
            vitals.interfaces.push(Interface { name: name.into(), address, prefix: 24, is_wired: is_sound });
        } else if let Some((device, number)) = word.split_once(':') {
            node.ports.push(Port {
                id: PortId { device: device.into(), number: number.parse().unwrap() },
                state: if is_sound { PortState::Active } else { PortState::Down },
                link_layer: LinkLayer::InfiniBand,
                interface: Some("eth0".into()),
                ..Port::default()
            });
        }
    }
    node.presence.vitals = Some(vitals);
    node
}

fn told(file: &str, nodes: &[&str]) -> Vec<String> {
    let config = Config::default().with_file(file).unwrap();
    let nodes: Vec<Node> = nodes.iter().map(|words| node(words)).collect();
    let placed: Vec<_> = nodes.iter().map(|node| (node, node.cluster_interface(&config, nodes.iter()))).collect();
    for_libraries(&config, &placed).into_iter().map(|it| format!("{}={}", it.name, it.value.unwrap())).collect()
}

const WITH_DOCKER: [&str; 2] =
    ["eth0=10.0.0.1 ~docker0=172.17.0.1 mlx5_0:1", "eth0=10.0.0.2 ~docker0=172.17.0.1 mlx5_0:1"];

#[test]
fn libraries_that_would_choose_well_are_told_nothing() {
    for nodes in [
        &["eth0=10.0.0.1 ~lo=127.0.0.1", "enp3s0=10.0.0.2 ~lo=127.0.0.1"][..],
        &["eth0=10.0.0.1 ib0=10.1.0.1 mlx5_0:1 !mlx5_1:1", "eth0=10.0.0.2 ib0=10.1.0.2 mlx5_0:1 !mlx5_1:1"],
        &["eth0=10.0.0.1 mlx5_0:1 !mlx5_1:1", "eth0=10.0.0.2 !mlx5_0:1 mlx5_1:1"],
        &["~lo=127.0.0.1 eth0=10.0.0.1 ~docker0=172.17.0.1 debian"; 2],
        &WITH_DOCKER[..1],
    ] {
        assert_eq!(told("", nodes), [""; 0], "{nodes:?}");
    }
    assert_eq!(told("network_variables = false", &WITH_DOCKER), [""; 0]);
}

#[test]
fn docker_misleads_ucx_and_open_mpi_but_not_nccl() {
    let expected = [
        "UCX_NET_DEVICES=mlx5_0:1,eth0",
        "OMPI_MCA_btl_tcp_if_include=10.0.0.0/24",
        "OMPI_MCA_oob_tcp_if_include=10.0.0.0/24",
    ];
    assert_eq!(told("", &WITH_DOCKER), expected);
    // A link to the management processor has hardware, but the same address everywhere.
    let with_usb = WITH_DOCKER.map(|words| words.replace("~docker0", "usb0"));
    assert_eq!(told("", &[&with_usb[0], &with_usb[1]]), [&expected[..], &["NCCL_SOCKET_IFNAME==eth0"]].concat());
}

#[test]
fn two_unlike_pcs_get_one_set_of_values_though_the_first_is_known_by_loopback() {
    assert_eq!(
        told("", &["~lo=127.0.0.1 ~virbr0=192.168.122.1 eno1=10.0.0.1 debian", "enp3s0=10.0.0.2 debian"]),
        [
            "UCX_NET_DEVICES=eno1,enp3s0",
            "UCX_WARN_INVALID_CONFIG=n",
            "OMPI_MCA_btl_tcp_if_include=10.0.0.0/24",
            "OMPI_MCA_oob_tcp_if_include=10.0.0.0/24",
            "NCCL_SOCKET_IFNAME==eno1,enp3s0",
        ]
    );
    assert_eq!(told("", &["eth0=10.0.0.1 debian", "eth0=10.0.0.2"]), ["GLOO_SOCKET_IFNAME=eth0"]);
}

#[test]
fn a_rail_that_is_dead_on_one_node_is_left_out_on_all() {
    assert_eq!(
        told("", &["eth0=10.0.0.1 mlx5_0:1 mlx5_1:1", "eth0=10.0.0.2 mlx5_0:1 !mlx5_1:1"]),
        ["UCX_NET_DEVICES=mlx5_0:1,eth0", "NCCL_IB_HCA==mlx5_0:1"]
    );
    assert_eq!(told("", &["eth0=10.0.0.1 mlx5_0:1", "eth0=10.0.0.2"]), ["NCCL_IB_DISABLE=1"]);
}

#[test]
fn soft_roce_gets_the_link_local_gid_unless_a_router_is_in_the_way() {
    assert_eq!(told("", &["eth0=10.0.0.1 rxe0:1", "eth0=10.0.0.2 rxe0:1"]), ["UCX_IB_GID_INDEX=0"]);
    assert_eq!(told("", &["eth0=10.0.0.1 rxe0:1", "eth0=10.0.1.2 rxe0:1"]), [""; 0]);
}

#[test]
fn the_site_names_an_interface_or_its_subnet() {
    let nodes = ["eth0=10.0.0.1 eth1=10.1.0.1", "eth0=10.0.0.2 eth1=10.1.0.2"];
    for choice in ["eth1", "10.1.0.9/16"] {
        assert_eq!(
            told(&format!("network_interface = '{choice}'"), &nodes),
            [
                "UCX_NET_DEVICES=eth1",
                "OMPI_MCA_btl_tcp_if_include=10.1.0.0/24",
                "OMPI_MCA_oob_tcp_if_include=10.1.0.0/24",
                "NCCL_SOCKET_IFNAME==eth1",
                "GLOO_SOCKET_IFNAME=eth1",
            ]
        );
    }
    for wrong in ["eth0,eth1", "10.0.0.1", "10.0.0.0/33", "^docker0", "fd00::/64"] {
        assert!(wrong.parse::<InterfaceChoice>().is_err(), "{wrong}");
    }
}

#[test]
fn a_list_that_would_name_a_bad_interface_on_some_node_is_not_given() {
    let told = told("network_interface = '10.0.0.0/24'", &["eth0=10.0.0.1 eth1=10.1.0.1", "eth1=10.0.0.2"]);
    assert_eq!(told, ["OMPI_MCA_btl_tcp_if_include=10.0.0.0/24", "OMPI_MCA_oob_tcp_if_include=10.0.0.0/24"]);
}

#[test]
fn locked_memory_is_low_below_the_size_of_the_node() {
    let is_low = |limit| locked_memory_warning(limit, Megabytes(1024)).is_some();
    assert_eq!([Some(0), Some(8 << 20), Some(1 << 30), None].map(is_low), [true, true, false, false]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_choice_reads_back(text in r"[a-z0-9.,]{0,17}|([0-9]{1,3}\.){3}[0-9]{1,2}/[0-9]{1,2}") {
        if let Ok(choice) = text.parse::<InterfaceChoice>() {
            prop_assert_eq!(choice.to_string().parse(), Ok(choice));
        }
    }
}
