"""All that leaves a center passes here, as typed records: its policy, keys, mailbox, notices and failures."""
