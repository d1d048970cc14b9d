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
    timeout-minutes: 150 # more than its steps' limits together: a job that reaches its own is cancelled, and uploads nothing
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include:
          - { shard: coreml-1, os: ubuntu-24.04, backends: coreml@latest }
          - { shard: coreml-2, os: ubuntu-24.04, backends: coreml@latest, sweep: --no-sweep } # coreml-1 has those cells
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
        timeout-minutes: 5
        run: sudo apt-get update && sudo apt-get install -y mesa-vulkan-drivers
      - name: Install the backends
        timeout-minutes: 35
        env:
          BACKENDS: ${{ matrix.backends }}
          GH_TOKEN: ${{ github.token }} # to read the simulator's checksum
        run: for backend in $BACKENDS; do scripts/fuzz backends --install "$backend"; done
      - name: Replay and fuzz
        timeout-minutes: 95
        env:
          BACKENDS: ${{ matrix.backends }}
          SWEEP: ${{ matrix.sweep || '--sweep' }}
        run: |
          flags=("$SWEEP")
          for backend in $BACKENDS; do flags+=(--backend "$backend"); done
          # Status 1 is a new cause, which the merge reports. A broken harness gives 125, whatever else it found.
          scripts/nightly "${flags[@]}" --time 45m --no-commit || [ $? = 1 ]
      - name: Put the shard in a folder with its name
        if: ${{ always() }}
        env:
          SHARD: ${{ matrix.shard }}
        run: mkdir -p "$RUNNER_TEMP/shards/$SHARD" && cp -RP corpus results "$RUNNER_TEMP/shards/$SHARD"
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shards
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
          merge-multiple: true
          path: ${{ runner.temp }}/shards
      - name: Merge, commit and push
        id: night
        env:
          # Every shard of the matrix. One that is named here and uploaded nothing fails the night.
          SHARDS: coreml-1 coreml-2 coreml-runtime ttnn ttnn-simulator stacks wgpu gradients
        run: |
          flags=()
          for shard in $SHARDS; do flags+=(--from "$RUNNER_TEMP/shards/$shard"); done
          status=0
          scripts/nightly "${flags[@]}" --push || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
          # A fresh checkout has this ref only if the night was committed.
          night=$(git rev-parse --verify refs/heads/fuzz-nightly)
          git show "$night:results/summary.md" > "$RUNNER_TEMP/summary.md"
          if [ "$night" = "$(git rev-parse --verify --quiet refs/remotes/origin/fuzz-nightly)" ]; then
            echo "pushed=true" >> "$GITHUB_OUTPUT"
          else
            mkdir "$RUNNER_TEMP/night"
            git archive "$night" corpus results | tar -x -C "$RUNNER_TEMP/night"
            echo "**This night was not pushed.** To add it, download the artifact \`night-not-pushed\`, and run" \
              "\`scripts/nightly --from FOLDER --push\`." >> "$GITHUB_STEP_SUMMARY"
          fi
          cat "$RUNNER_TEMP/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: steps.night.outputs.pushed != 'true'
        with:
          name: night-not-pushed
          path: ${{ runner.temp }}/night
      - uses: actions/upload-artifact@v7
        with:
          name: dashboard
          path: |
            results/index.html
            results/junit.xml
      - name: Keep one pull request up to date
        if: steps.night.outputs.pushed == 'true'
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
