name: chaoskube-faults gate
description: Fail the job if a workload breaks under a Kubernetes incident, and publish the report.
branding: {icon: shield, color: blue}

inputs:
  command:
    description: "`audit` for manifests, or `run` for experiments."
    default: audit
  arguments:
    description: >-
      All that follows the command, such as `chart/ --prove`. Quotes keep words together. No shell reads it, so there
      are no wildcards or variables. An audit needs none if the repository has a chaoskube-faults.yaml.
    default: ""
  base:
    description: >-
      The commit since which an audit counts what is new or worse. With `auto`, that is the base of a pull request or a
      merge queue, and on other events everything counts. With `none`, everything always counts.
    default: auto
  report-dir:
    description: The folder for the reports.
    default: chaos-reports
  artifact-name:
    description: The name of the uploaded reports, which must be unique in a workflow run. Empty uploads nothing.
    default: chaos-reports
  python-version:
    description: The Python that it runs on, 3.12 or later. The job's own is left as it is.
    default: "3.12"

outputs:
  exit-code:
    description: 0 held, 1 deviated, 2 refused, 3 inconclusive or not judged, 4 unclean.
    value: ${{ steps.gate.outputs.exit-code }}

# Inputs reach a script only through `env`. Written into `run`, their text would be code.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      name: Install chaoskube-faults
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        venv=$(mktemp -d "$RUNNER_TEMP/chaoskube-faults.XXXXXX")
        chmod a+rx "$venv"
        # setup-python would set this for the whole job. Its builds need it where the tool cache has another path.
        libraries=$(dirname "$PYTHON")/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        export LD_LIBRARY_PATH=$libraries
        "$PYTHON" -m venv "$venv"
        "$venv/bin/pip" install --quiet --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
        pins=$(cat "$GITHUB_ACTION_PATH/pyproject.toml" "$GITHUB_ACTION_PATH/constraints.txt" | cksum | cut -d ' ' -f 1)
        printf '%s\n' "venv=$venv" "libraries=$libraries" "pins=$pins" >> "$GITHUB_OUTPUT"

    - name: Keep the sandbox's programs between runs
      uses: actions/cache@v4
      with:
        path: ~/.cache/chaoskube-faults
        key: chaoskube-faults-${{ runner.os }}-${{ runner.arch }}-${{ steps.install.outputs.pins }}-${{ github.job }}

    # A saved cache never changes, so each run saves its own, and starts from the latest. Jobs of a matrix differ in
    # their artifact's name.
    - id: proofs
      name: Restore the results of earlier proofs
      if: inputs.command == 'audit' && contains(inputs.arguments, '--prove')
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/chaoskube-faults-proofs
        key: chaoskube-proofs-${{ github.job }}-${{ inputs.artifact-name }}--${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: chaoskube-proofs-${{ github.job }}-${{ inputs.artifact-name }}--

    - id: gate
      name: Gate
      shell: bash
      env:
        VENV: ${{ steps.install.outputs.venv }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.libraries }}
        GATE_COMMAND: ${{ inputs.command }}
        GATE_ARGUMENTS: ${{ inputs.arguments }}
        GATE_BASE: ${{ inputs.base }}
        GATE_REPORT_DIR: ${{ inputs.report-dir }}
      run: |
        export CHAOSKUBE_PROOF_CACHE=$RUNNER_TEMP/chaoskube-faults-proofs
        exec "$VENV/bin/python" "$GITHUB_ACTION_PATH/scripts/gate.py"

    - name: Keep the results of the proofs, also if the gate failed
      if: always() && steps.proofs.outputs.cache-primary-key != ''
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/chaoskube-faults-proofs
        key: ${{ steps.proofs.outputs.cache-primary-key }}

    - name: Upload the reports
      if: always() && steps.gate.outputs.has-reports == 'true' && inputs.artifact-name != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ inputs.report-dir }}
