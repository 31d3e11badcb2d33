"""The sections: one module for each setting, or family of settings, under `provision`.

A section has a struct `Keys`, and `PHASE`, the phase that acts on them. It may also have:

- `SETS` and `ENTRIES`, the lists that merge by name, and the tables in which false withdraws;
- `WRITES`, the whole file that a key writes, and which an entry under `files` can rival;
- `check(provision)`, for rules that need more than a type;
- `check_new(provision)`, for rules that settings stored by an earlier release need not meet;
- `sources(provision)`, which yields what may be downloaded.

`make format` writes `ebc_core.settings.index` from these. A module without `Keys` is a helper.
"""
