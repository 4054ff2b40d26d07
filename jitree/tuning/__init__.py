"""`tune`: a coordinate `search` over parameters, which judges each setting by `trials`."""
