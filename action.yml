name: crdsplit
description: Split Helm charts' CRDs into companion charts, and release a chart or publish a mirror
branding:
  icon: scissors
  color: blue

inputs:
  command:
    description: sync to publish a mirror, or package to release one chart
    default: sync
  config:
    description: For sync, the mirror's file
    default: crdsplit.yaml
  dry-run:
    description: For sync, print the plan, and write nothing
    default: "false"
  locked:
    description: For sync, publish exactly the versions and digests in the lock file
    default: "false"
  shard:
    description: For sync, work on part I/N of the charts
    default: ""
  chart:
    description: For package, the chart's folder, or whatever else the command takes
    default: ""
  version:
    description: For package, the version to give the chart
    default: ""
  app-version:
    description: For package, the appVersion to give the chart
    default: ""
  dependency-update:
    description: For package, fetch the chart's dependencies
    default: "false"
  push:
    description: For package, the registry to push to, as oci://HOST/PATH
    default: ""
  username:
    description: The user to log in as
    default: ""
  password:
    description: That user's password or token
    default: ""
  args:
    description: More arguments of the command, one on each line
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false

    # The program is built from the revision that `uses:` names, so one pin covers both.
    - name: Build crdsplit
      shell: bash
      run: |
        go build -C "$GITHUB_ACTION_PATH" -o "$RUNNER_TEMP/crdsplit/" ./cmd/crdsplit
        echo "$RUNNER_TEMP/crdsplit" >> "$GITHUB_PATH"

    - name: Run crdsplit
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_DRY_RUN: ${{ inputs.dry-run }}
        INPUT_LOCKED: ${{ inputs.locked }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_CHART: ${{ inputs.chart }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_APP_VERSION: ${{ inputs.app-version }}
        INPUT_DEPENDENCY_UPDATE: ${{ inputs.dependency-update }}
        INPUT_PUSH: ${{ inputs.push }}
        INPUT_USERNAME: ${{ inputs.username }}
        INPUT_PASSWORD: ${{ inputs.password }}
        INPUT_ARGS: ${{ inputs.args }}
      run: |
        if [[ $INPUT_COMMAND != sync && $INPUT_COMMAND != package ]]; then
          echo "Error: the input 'command' takes sync or package" >&2
          exit 2
        fi

        # Each input that is not at its default becomes a flag, so that crdsplit refuses one
        # that the command lacks. A dry run that was ignored would publish.
        args=("$INPUT_COMMAND")
        flag() { if [[ -n $2 && $2 != "${3-}" ]]; then args+=("--$1=$2"); fi; }
        flag config "$INPUT_CONFIG" crdsplit.yaml
        flag dry-run "$INPUT_DRY_RUN" false
        flag locked "$INPUT_LOCKED" false
        flag shard "${INPUT_SHARD:-}"
        flag version "$INPUT_VERSION"
        flag app-version "$INPUT_APP_VERSION"
        flag dependency-update "$INPUT_DEPENDENCY_UPDATE" false
        flag push "$INPUT_PUSH"
        flag username "$INPUT_USERNAME"
        if [[ -n $INPUT_CHART && $INPUT_COMMAND == sync ]]; then
          echo "Error: the input 'chart' needs 'command: package'" >&2
          exit 2
        fi
        if [[ -n $INPUT_CHART ]]; then args+=("$INPUT_CHART"); fi
        if [[ -n $INPUT_PASSWORD ]]; then args+=(--password-stdin); fi
        while read -r arg; do
          if [[ -n $arg ]]; then args+=("$arg"); fi
        done <<< "$INPUT_ARGS"
        crdsplit "${args[@]}" <<< "$INPUT_PASSWORD"
