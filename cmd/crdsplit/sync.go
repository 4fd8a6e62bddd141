package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/mirror"
	"github.com/crdsplit/crdsplit/packager/source"
)

func init() {
	register(newSyncCommand)
	registerHints(
		hint{packager.ErrNameTaken, "crds-name", "rename the companion with --crds-name"},
		hint{packager.ErrNameTaken, "config", "give the companion another name with crdsName"},
		hint{packager.ErrFolder, "destination", "choose another folder with -d"},
		hint{oci.ErrConflict, "force", "--force replaces it"},
		hint{packager.ErrForeign, "config", "find out why, then reissue it with sync NAME --force"},
		hint{packager.ErrDamaged, "force", "--force issues the version anew"},
		hint{mirror.ErrDrift, "force", "to take upstream's, run with --force and without --locked"},
		hint{mirror.ErrLock, "locked", "run sync without --locked to update the lock file"},
	)
}

type syncCommand struct {
	app        *app
	configPath string
	shard      string
	opts       mirror.Options
	connection connectionFlags
	signing    signFlags
}

func newSyncCommand(app *app) *cobra.Command {
	s := &syncCommand{app: app}
	cmd := &cobra.Command{
		Use:   "sync [NAME...]",
		Short: "Publish and keep up a mirror of split charts from crdsplit.yaml",
		Long: `Sync splits, proves and publishes every chart version that crdsplit.yaml selects,
or with names, those of some entries only:

  destination: oci://registry.example.com/charts
  charts:
    - name: flux2
      repo: https://fluxcd-community.github.io/helm-charts
      versions: ">=2.17.0"
      limit: 3

Versions that the mirror has are checked without a download, and what it has lost is
put back. One chart's failure does not stop the others, so it is safe to interrupt and
to run again. Each new version's CRDs are compared with those of its neighbours. The
digests go to crdsplit.lock, and a Markdown report to the file that GITHUB_STEP_SUMMARY
names.`,
		Example: `  # See what would be published or held back, then publish it
  crdsplit sync --dry-run
  crdsplit sync

  # Publish exactly what the lock file says, and sign it
  crdsplit sync --locked --cosign-sign "--key cosign.key --yes"

  # Rebuild one chart's versions, and replace those that differ
  crdsplit sync flux2 --force

  # Take the second of three parts
  crdsplit sync --shard 2/3`,
		Annotations: map[string]string{moreFormats: string(formatMarkdown)},
		Args:        cobra.ArbitraryArgs,
		RunE:        s.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&s.configPath, "config", "c", "crdsplit.yaml", "the mirror's `file`")
	flags.BoolVar(&s.opts.DryRun, "dry-run", false, "split and compare what is new, and write nothing")
	flags.BoolVar(&s.opts.Locked, "locked", false, "publish exactly the versions and digests in the lock file")
	flags.StringVar(&s.opts.LockFile, "lock-file", "", "the lock `file` (default: the config's path, ending in .lock)")
	flags.StringVar(&s.shard, "shard", "", "work on part `I/N` of the charts, and leave the lock file as it is")
	flags.BoolVar(&s.opts.Force, "force", false, "rebuild every version, and replace those that differ")
	flags.BoolVar(&s.opts.Recheck, "recheck", false, "rebuild or prove every mirrored version, and replace none")
	s.signing.add(cmd)
	s.connection.add(cmd)
	return cmd
}

func (s *syncCommand) run(cmd *cobra.Command, names []string) error {
	config, err := s.prepare(cmd, names)
	if err != nil {
		return err
	}
	report, syncErr := mirror.Sync(cmd.Context(), config, s.opts)
	if errors.Is(syncErr, mirror.ErrNoEntry) {
		return usageErrorf("%s: %w", s.configPath, syncErr)
	}
	if report == nil {
		return syncErr
	}
	for _, version := range report.Charts {
		if version.Err != nil {
			version.Error = withAdvice(cmd, explainDenial(version.Err, s.opts.Sources.Logins))
		}
	}
	s.printFailures(report)
	if err := errors.Join(syncErr, s.print(report)); err != nil {
		return err
	}
	if err := report.Err(); err != nil {
		return exitError{errors.New(report.Summary()), exitCode(err)}
	}
	return nil
}

// prepare reads the config, and completes the options from the flags.
func (s *syncCommand) prepare(cmd *cobra.Command, names []string) (*mirror.Config, error) {
	if cmd.Flags().Changed("shard") {
		shard, err := mirror.ParseShard(s.shard)
		if err != nil {
			return nil, usageErrorf("--shard: %w", err)
		}
		s.opts.Shard = shard
	}
	for _, name := range names {
		if extension := filepath.Ext(name); extension == ".yaml" || extension == ".yml" {
			return nil, usageErrorf("the arguments name entries, not a file; write -c %s", name)
		}
	}
	config, err := mirror.LoadConfig(s.configPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s; make one with `%s init` or as `%s --help` shows, or name yours with -c",
			s.configPath, s.app.name, cmd.CommandPath())
	}
	if err != nil {
		return nil, err
	}
	if s.opts.LockFile == "" {
		s.opts.LockFile = config.LockPath()
	}
	s.opts.Sources, err = s.connection.options(s.app, source.Ref{Repo: config.Destination})
	if err != nil {
		return nil, err
	}
	s.opts.Signer, err = s.signing.signer(s.app)
	if err != nil {
		return nil, err
	}
	s.opts.Verify = s.signing.policy()
	s.opts.Only = names
	s.opts.Workers = workers
	s.opts.Progress = s.printProgress
	return config, nil
}

func (s *syncCommand) printProgress(version *mirror.VersionReport) {
	if version.Err != nil {
		return
	}
	s.app.notice("%s: %s", version.Title(), version.Status)
	for _, notice := range version.Notices {
		s.app.notice("%s: note: %s", version.Title(), notice.Message)
	}
}

// printFailures says why versions failed. A cause that many share, such as a registry that is
// down, is printed once.
func (s *syncCommand) printFailures(report *mirror.Report) {
	var causes []string
	affected := map[string][]string{}
	for _, version := range report.Charts {
		if version.Err == nil || version.Status == mirror.Interrupted {
			continue
		}
		if affected[version.Error] == nil {
			causes = append(causes, version.Error)
		}
		affected[version.Error] = append(affected[version.Error], version.Title())
	}
	for _, cause := range causes {
		who := affected[cause][0]
		if more := len(affected[cause]) - 1; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		s.app.notice("%s: %s", who, strings.TrimPrefix(cause, who+": "))
	}
}

func (s *syncCommand) print(report *mirror.Report) error {
	view := syncView{Report: report, program: s.app.name, locked: s.opts.Locked}
	err := s.app.print(report, func(w io.Writer) {
		if s.app.output == formatMarkdown {
			view.writeMarkdown(w)
		} else {
			view.writeText(w)
		}
	})
	return errors.Join(err, view.appendStepSummary())
}
