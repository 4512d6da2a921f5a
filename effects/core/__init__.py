"""The ledger's rules, free of storage, network and clocks. Start reading at `machine`."""
