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
          - { shard: ttnn, os: ubuntu-24.04, backends: "ttnn:mode=mock torch-ttnn:mode=mock" }
          - { shard: ttnn-simulator, os: ubuntu-24.04, backends: "ttnn:mode=simulator" }
          - { shard: stacks, os: ubuntu-24.04, backends: coreai@latest executorch@latest }
          - { shard: wgpu, os: ubuntu-24.04, backends: "burn:device=wgpu" }
          - { shard: gradients, os: ubuntu-24.04, backends: burn@latest libtorch }
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the night starts from the nightly branch
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/cache@v6
        if: matrix.shard == 'gradients'
        with:
          path: |
            ~/.cache/opchain-fuzz/burn/libtorch-*
            ~/.cache/opchain-fuzz/burn/worker-*
          key: burn-${{ hashFiles('fuzz/backends/burn/crate/**') }}
      - name: Install a software Vulkan
        if: matrix.shard == 'wgpu'
        run: sudo apt-get update && sudo apt-get install -y mesa-vulkan-drivers
      - name: Install the backends
        env:
          BACKENDS: ${{ matrix.backends }}
          GH_TOKEN: ${{ github.token }} # to read the simulator's checksum
        run: for backend in $BACKENDS; do scripts/fuzz backends --install "$backend"; done
      - name: Replay and fuzz
        env:
          BACKENDS: ${{ matrix.backends }}
        run: |
          flags=()
          for backend in $BACKENDS; do flags+=(--backend "$backend"); done
          # Status 1 is a new cause, which the merge reports. A broken harness gives 125, whatever else it found.
          scripts/nightly "${flags[@]}" --time 45m --no-commit || [ $? = 1 ]
      - uses: actions/upload-artifact@v7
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
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - name: Merge, commit and push
        id: night
        run: |
          status=0
          # The folder holds a folder for each shard, or the files of the only one.
          scripts/nightly --from "$RUNNER_TEMP/shards" --push || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
          # A fresh checkout has this ref only if the night was committed.
          git show refs/heads/fuzz-nightly:results/summary.md > "$RUNNER_TEMP/summary.md"
          cat "$RUNNER_TEMP/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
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
            gh pr edit "$number" --body-file "$RUNNER_TEMP/summary.md"
          else
            gh pr create --head fuzz-nightly --title "Nightly fuzzing" --body-file "$RUNNER_TEMP/summary.md"
          fi
      - name: Fail for a new or returned cause, or a broken harness
        if: steps.night.outputs.status != '0'
        run: exit 1
