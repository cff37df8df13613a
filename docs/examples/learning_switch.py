"""An ordinary os-ken learning switch, which knows nothing of Greylag.

OPENFLOW is its version, 1.3 or 1.4. With WIPE set, it deletes every flow on connecting.
"""

import os
from collections import defaultdict

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.lib.packet.ethernet import ethernet

WIRE_VERSIONS = {"1.3": 4, "1.4": 5}


def add_flow(switch, priority, actions, **fields):
    parser = switch.ofproto_parser
    steps = [parser.OFPInstructionActions(switch.ofproto.OFPIT_APPLY_ACTIONS, actions)]
    match = parser.OFPMatch(**fields)
    switch.send_msg(parser.OFPFlowMod(switch, priority=priority, match=match, instructions=steps))


class LearningSwitch(OSKenApp):
    OFP_VERSIONS = (WIRE_VERSIONS[os.environ.get("OPENFLOW", "1.3")],)

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.ports = defaultdict(dict)

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def prepare(self, event):
        switch = event.msg.datapath
        names, parser = switch.ofproto, switch.ofproto_parser
        if "WIPE" in os.environ:
            anywhere = {"out_port": names.OFPP_ANY, "out_group": names.OFPG_ANY}
            everything = {"table_id": names.OFPTT_ALL, "command": names.OFPFC_DELETE}
            switch.send_msg(parser.OFPFlowMod(switch, **everything, **anywhere))
        add_flow(switch, 0, [parser.OFPActionOutput(names.OFPP_CONTROLLER, names.OFPCML_NO_BUFFER)])

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def forward(self, event):
        message, switch = event.msg, event.msg.datapath
        names, parser = switch.ofproto, switch.ofproto_parser
        frame, _, _ = ethernet.parser(message.data)
        in_port, ports = message.match["in_port"], self.ports[switch.id]
        ports[frame.src] = in_port
        actions = [parser.OFPActionOutput(ports.get(frame.dst, names.OFPP_FLOOD))]
        if frame.dst in ports:
            add_flow(switch, 1, actions, in_port=in_port, eth_src=frame.src, eth_dst=frame.dst)
        switch.send_msg(
            parser.OFPPacketOut(switch, names.OFP_NO_BUFFER, in_port, actions, message.data)
        )
