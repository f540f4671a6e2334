# Checks the bot and runs its evals. Their writes are captured, so the job needs no write access.
#
# Set the variable DROVER_GIT to the address of the Drover repository that you install from, and
# DROVER_REV to one of its commits. Then either commit recordings (`drover eval --record`), which
# need no key and cost nothing, or add your model's key as a secret.
name: Evals

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  evals:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      PROJECT: .
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/drover
          key: drover-${{ runner.arch }}-${{ vars.DROVER_REV }}

      - name: Install Drover
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          DROVER_GIT: ${{ vars.DROVER_GIT }}
          DROVER_REV: ${{ vars.DROVER_REV }}
        run: |
          rustup toolchain install stable --profile minimal
          cargo +stable install --locked drover \
            --git "${DROVER_GIT:?set this repository variable}" \
            --rev "${DROVER_REV:?set this repository variable}"

      - name: Let the sandbox use user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Install the bot's dependencies, if it has any
        run: |
          cd "$PROJECT"
          if [ -f package-lock.json ]; then npm ci; fi

      - name: Run the evals
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          XAI_API_KEY: ${{ secrets.XAI_API_KEY }}
        run: |
          replay=
          if [ -d "$PROJECT/evals/recordings" ]; then replay=--replay; fi
          drover eval --dir "$PROJECT" $replay --junit results/junit.xml --artifacts results

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: evals
          path: results
