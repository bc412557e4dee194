"""What is known of the programs that export flows: one table, for files and topics alike.

Names are compared without letter case or punctuation. An export's names are understood wherever they turn up; its
`marks` bring in the rest of what is known of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class Export:
    title: str
    names: Mapping[str, str]
    """For each field, its names, parted by spaces. A flow takes the first that has a value."""
    marks: tuple[str, ...] = ()
    """It is recognised by all the names in any one of these."""
    flows_have: Mapping[str, str] = field(default_factory=dict)
    """Patterns for the values of some columns. A record with another value there is no flow."""
    connection: str | None = None
    """The name that is the same in all records of one connection, where it may be logged twice. See `FlowFilter`."""
    instants: bool = False
    """A flow without an end or a duration took no time."""
    day_first: tuple[str, ...] = ()
    """The patterns of its times, where they have the day before the month."""
    line: str | None = None
    """The pattern of a record that comes as a line with no header, with a group for each field."""


COMMON = Export(
    "Common names",
    {
        "start": "start start_time first_seen date_first_seen stime begin flow_start event.start",
        "end": "end end_time last_seen date_last_seen etime ltime stop flow_end event.end",
        "duration": "duration dur flow_duration",
        "duration_s": "duration_s duration_sec duration_seconds",
        "duration_ms": "duration_ms",
        "duration_us": "duration_us",
        "duration_ns": "duration_ns event.duration",
        "src_ip": "src_ip src_addr src_ip_addr source_ip source_address sip saddr src source",
        "dst_ip": "dst_ip dst_addr dst_ip_addr dest_ip destination_ip destination_address dip daddr dst destination",
        "src_port": "src_port src_pt source_port sport",
        "dst_port": "dst_port dst_pt dest_port destination_port dport",
        "proto": "proto protocol prot pro network.transport",
        "bytes": "bytes octets total_bytes tot_bytes network.bytes",
        "items": "items itemset",
        "exporter": "exporter exporter_ip exporter_address observer.ip",
    },
)

NETFLOW = Export(
    "NetFlow and IPFIX",
    {
        "start": "flowStartMilliseconds flowStartSeconds flowStartMicroseconds first first_switched flowStartSysUpTime",
        "end": "flowEndMilliseconds flowEndSeconds flowEndMicroseconds last last_switched flowEndSysUpTime",
        "duration_ms": "flowDurationMilliseconds",
        "duration_us": "flowDurationMicroseconds",
        "src_ip": "ipv4_src_addr ipv6_src_addr sourceIPv4Address sourceIPv6Address",
        "dst_ip": "ipv4_dst_addr ipv6_dst_addr destinationIPv4Address destinationIPv6Address",
        "src_port": "l4_src_port sourceTransportPort",
        "dst_port": "l4_dst_port destinationTransportPort",
        "proto": "protocolIdentifier",
        "bytes": "in_bytes dOctets octetDeltaCount",
        "reply_bytes": "reverseOctetDeltaCount",
        "exporter": "exaddr exporterIPv4Address",
        "uptime": "sys_uptime uptime",
        "export_s": "unix_secs unix_sec",
        "export_ns": "unix_nsecs unix_nsec",
    },
)
UPTIME_NAMES = "first first_switched flowStartSysUpTime"
"""A number under one of these may be milliseconds since the exporter started. Collectors often convert it."""

EXPORTS = (
    COMMON,
    Export(
        "nfdump",
        {
            "start": "ts t_first",
            "end": "te t_last",
            "duration_s": "td",
            "src_ip": "sa src4_addr src6_addr",
            "dst_ip": "da dst4_addr dst6_addr",
            "src_port": "sp",
            "dst_port": "dp",
            "proto": "pr",
            "bytes": "ibyt",
            "reply_bytes": "obyt out_bytes",
            "exporter": "ra ip4_router ip6_router",
        },
    ),
    NETFLOW,
    Export(
        "Zeek",
        {
            "start": "ts conn.ts",
            "duration_s": "duration conn.duration",
            "src_ip": "id.orig_h conn.id.orig_h",
            "dst_ip": "id.resp_h conn.id.resp_h",
            "src_port": "id.orig_p conn.id.orig_p",
            "dst_port": "id.resp_p conn.id.resp_p",
            "proto": "proto conn.proto",
            "bytes": "orig_ip_bytes conn.orig_ip_bytes orig_bytes conn.orig_bytes",
            "reply_bytes": "resp_ip_bytes conn.resp_ip_bytes resp_bytes conn.resp_bytes",
            "exporter": "_system_name",
        },
        marks=("ts id.orig_h", "ts _path", "conn.ts"),
        flows_have={"_path": "conn"},
        instants=True,
        line=r"(?P<ts>\d+\.\d+)\t\w+\t(?P<id_orig_h>\S+)\t(?P<id_orig_p>\d+)\t(?P<id_resp_h>\S+)\t(?P<id_resp_p>\d+)"
        r"\t(?P<proto>\w+)(?:\t[^\d\t][^\t]*)?\t(?P<duration>-|\d+\.\d+)"
        r"(?:(?:\t[^\t]*){8}\t(?P<orig_ip_bytes>\d+|-)\t[^\t]*\t(?P<resp_ip_bytes>\d+|-))?(?:\t.*)?",
    ),
    Export(
        "Suricata",
        {
            "start": "flow.start netflow.start",
            "end": "flow.end netflow.end",
            "bytes": "flow.bytes_toserver netflow.bytes",
            "reply_bytes": "flow.bytes_toclient",
            "exporter": "host",
        },
        marks=("timestamp event_type",),
        flows_have={"event_type": "flow|netflow"},
        connection="flow_id",
    ),
    Export(
        "AWS VPC",
        {"start": "start", "end": "end", "exporter": "interface-id"},
        marks=("log-status", "srcaddr interface-id", "srcaddr account-id", "srcaddr version start"),
        flows_have={"log-status": "OK", "srcaddr": "|[^-].*"},
        line=r"(?:\S+Z )?2 \w+ (?P<interface_id>\S+) (?P<srcaddr>\S+) (?P<dstaddr>\S+) (?P<srcport>\S+)"
        r" (?P<dstport>\S+) (?P<protocol>\S+) \S+ (?P<bytes>\S+) (?P<start>\d+) (?P<end>\d+)"
        r" (?P<action>\S+) (?P<log_status>\w+)",
    ),
    Export(
        "CICFlowMeter",
        {
            "start": "Timestamp",
            "duration_us": "Flow_Duration",
            "bytes": "Total_Length_of_Fwd_Packets Total_Length_of_Fwd_Packet TotLen_Fwd_Pkts",
            "reply_bytes": "Total_Length_of_Bwd_Packets Total_Length_of_Bwd_Packet TotLen_Bwd_Pkts",
        },
        marks=("Flow_Duration Flow_ID", "Flow_Duration Label"),
        day_first=("%d/%m/%Y %I:%M:%S %p", "%d/%m/%Y %H:%M:%S", "%d/%m/%Y %H:%M"),
    ),
    Export(
        "pmacct",
        {
            "start": "timestamp_start stamp_inserted",
            "end": "timestamp_end",
            "src_ip": "ip_src",
            "dst_ip": "ip_dst",
            "src_port": "port_src",
            "dst_port": "port_dst",
            "proto": "ip_proto",
            "exporter": "peer_ip_src peer_src_ip",
        },
        marks=("stamp_inserted", "timestamp_start packets", "timestamp_start ip_proto", "event_type writer_id"),
        flows_have={"event_type": "purge"},
        instants=True,
    ),
    Export(
        "goflow2",
        {
            "start": "time_flow_start_ns time_flow_start_ms time_flow_start time_received_ns time_received",
            "end": "time_flow_end_ns time_flow_end_ms time_flow_end",
            "exporter": "sampler_address",
        },
        marks=("time_flow_start_ns", "time_flow_start", "time_received_ns", "sampler_address time_received"),
        instants=True,
    ),
)
LAST_RESORTS = "timestamp time"
"""Names of a flow's start, where it has no other."""
