"""The part of BPEL that record pipelines use."""
