"""What the `beyondhaze` command does once its options are parsed. Each `run_` returns whether all went well."""
