name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: bash .ci/run

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - run: tools/run check-backend metal
      - run: tools/run check-backend cpu
