# For three switches in a line. The lines that begin with "#+" add groups and a meter.

vlans:
  # The drill shows it 272 hosts.
  office: {vid: 100, max_hosts: 1024}
  lab: {vid: 200}

#+meters:
#+  slow:
#+    meter_id: 1
#+    entry: {flags: [PKTPS], bands: [{type: DROP, rate: 10}]}

acls:
  edge:
    - rule: {eth_type: 0x800, ip_proto: 17, udp_dst: 69, actions: {allow: false}}
#+    - rule: {eth_type: 0x800, ip_proto: 17, udp_dst: 514, actions: {allow: true, meter: slow}}
    - rule: {actions: {allow: true}}

dps:
  s1: &end
    dp_id: 1
    hardware: Open vSwitch
#+    group_table: true
    interfaces:
      1: {native_vlan: office, tagged_vlans: [lab], acls_in: [edge], max_hosts: 1024}
      2: {tagged_vlans: [office, lab], max_hosts: 1024}
  s2:
    dp_id: 2
    hardware: Open vSwitch
#+    group_table: true
    interfaces:
      1: {native_vlan: lab, acls_in: [edge]}
      2: {tagged_vlans: [office, lab], max_hosts: 1024}
      3: {tagged_vlans: [office, lab], max_hosts: 1024}
  s3:
    <<: *end
    dp_id: 3
