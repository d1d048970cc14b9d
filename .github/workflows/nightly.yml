name: Nightly fuzzing

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: nightly

env:
  UV_TORCH_BACKEND: cpu

jobs:
  fuzz:
    name: ${{ matrix.shard }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include:
          - { shard: coreml-1, os: ubuntu-24.04, backends: coreml@latest }
          - { shard: coreml-2, os: ubuntu-24.04, backends: coreml@latest }
          - { shard: coreml-runtime, os: macos-15, backends: coreml@latest }
          - { shard: ttnn, os: ubuntu-24.04, backends: ttnn }
          - { shard: gradients, os: ubuntu-24.04, backends: burn@latest libtorch }
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the night starts from the nightly branch
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        if: matrix.shard == 'gradients'
        with:
          path: |
            ~/.cache/opchain-fuzz/burn/libtorch-*
            ~/.cache/opchain-fuzz/burn/worker-*
          key: burn-${{ hashFiles('fuzz/backends/burn/crate/**') }}
      - name: Replay and fuzz
        env:
          BACKENDS: ${{ matrix.backends }}
        run: |
          flags=()
          for backend in $BACKENDS; do flags+=(--backend "$backend"); done
          # Status 1 is a new bug, which the merge reports. Any other is a broken harness.
          scripts/nightly "${flags[@]}" --time 45m --no-commit || [ $? = 1 ]
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: |
            corpus
            results
          retention-days: 7

  # The only job that can write. It runs no case.
  merge:
    needs: fuzz
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - name: Merge, commit and push
        id: night
        run: |
          flags=()
          for shard in "$RUNNER_TEMP"/shards/*; do flags+=(--from "$shard"); done
          status=0
          scripts/nightly "${flags[@]}" --push || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
          [ "$status" -le 1 ]
          cat results/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: dashboard
          path: |
            results/index.html
            results/junit.xml
      - name: Keep one pull request up to date
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          number=$(gh pr list --head fuzz-nightly --state open --json number --jq '.[0].number // empty')
          if [ -n "$number" ]; then
            gh pr edit "$number" --body-file results/summary.md
          else
            gh pr create --head fuzz-nightly --title "Nightly fuzzing" --body-file results/summary.md
          fi
      - name: Fail for a new or returned bug
        if: steps.night.outputs.status == '1'
        run: exit 1
