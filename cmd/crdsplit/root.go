package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// commands holds the constructor that each command's file registers.
var commands []func(*app) *cobra.Command

// register adds a command to the program. It is called from the init of the command's own file.
func register(command func(*app) *cobra.Command) { commands = append(commands, command) }

func newRootCommand(app *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "crdsplit",
		Short: "Move a Helm chart's CRDs into a companion chart, and publish the pair",
		Long: `crdsplit turns an upstream Helm chart foo into two charts of the same version:
foo-crds, which holds its CRDs, and foo, which depends on foo-crds. That renders
what upstream does, with annotations that keep the CRDs from being deleted. One
value, foo-crds.enabled, then decides whether a release brings the CRDs. Each
split is proved before it is written or pushed.

Results go to standard output, and progress and notices to standard error.
Exit codes: 0 done, 1 failed, 2 wrong usage, 3 a check said no, 130 interrupted.`,
		Example: `  # See what CRDs a chart has
  crdsplit inspect flux2 --repo https://fluxcd-community.github.io/helm-charts

  # Split it, and push both charts
  crdsplit package flux2 --repo https://fluxcd-community.github.io/helm-charts \
    --push oci://registry.example.com/charts`,
		Version:           buildVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: app.name},
	}
	root.SetIn(app.stdin)
	root.SetOut(app.stdout)
	root.SetErr(app.stderr)
	root.SetVersionTemplate("crdsplit {{.Version}}\n")
	root.SetFlagErrorFunc(suggestFlag)
	root.PersistentFlags().VarP(&app.output, "output", "o", "`format` of the result: text or json")
	must(root.RegisterFlagCompletionFunc("output", completeFormats))
	root.Example = app.rename(root.Example)
	for _, command := range commands {
		root.AddCommand(command(app))
	}

	// Cobra would add its own two commands later, when adopt can no longer reach them.
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	for _, command := range root.Commands() {
		if command.Name() == "help" {
			command.Args = helpTopic
			continue
		}
		app.adopt(command)
	}
	return root
}

func completeFormats(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return formatsOf(cmd), cobra.ShellCompDirectiveNoFileComp
}

// adopt gives a command, and each of its subcommands, what all commands share.
func (a *app) adopt(cmd *cobra.Command) {
	cmd.Example = a.rename(cmd.Example)
	for _, subcommand := range cmd.Commands() {
		a.adopt(subcommand)
	}
	if !cmd.Runnable() {
		// Cobra answers a misspelt subcommand with the help and exit code 0, unless the parent can run.
		cmd.Args = noSubcommand
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		cmd.DisableFlagsInUseLine = true
		return
	}
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := a.output.check(formatsOf(cmd)); err != nil {
			return err
		}
		a.started = true
		return run(cmd, args)
	}
}

// noSubcommand refuses the arguments of a command that only groups others. Cobra has already looked for a
// subcommand of that name.
func noSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	err := fmt.Errorf("unknown command %q for %q", args[0], cmd.CommandPath())
	return didYouMean(err, cmd.SuggestionsFor(args[0]))
}

// helpTopic checks that the arguments of `help` name a command.
func helpTopic(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err != nil {
		return err
	}
	return noSubcommand(topic, rest)
}

func didYouMean(err error, suggestions []string) error {
	if len(suggestions) == 0 {
		return err
	}
	return fmt.Errorf("%w (did you mean %s?)", err, strings.Join(suggestions, " or "))
}

// programName is "helm crdsplit" when Helm runs the program as its plugin.
func programName() string {
	if os.Getenv("HELM_PLUGIN_NAME") == "crdsplit" {
		return "helm crdsplit"
	}
	return "crdsplit"
}

// rename spells the program in a command's examples as the user has to type it.
func (a *app) rename(examples string) string {
	return strings.ReplaceAll(examples, "  crdsplit ", "  "+a.name+" ")
}

// run carries out a command line and returns the exit code.
func (a *app) run(ctx context.Context, args []string) int {
	root := newRootCommand(a)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	a.progress.stop()
	switch {
	case err == nil:
		return exitDone
	case ctx.Err() != nil:
		return a.fail("interrupted", exitInterrupted)
	case !a.started || exitCode(err) == exitUsage:
		return a.fail(fmt.Sprintf("%s; see `%s --help`", oneLine(err.Error()), cmd.CommandPath()), exitUsage)
	}
	return a.fail(withAdvice(cmd, err), exitCode(err))
}

// oneLine folds cobra's "Did you mean this?" into the error's line.
func oneLine(message string) string {
	message, suggestions, ok := strings.Cut(message, "\n\nDid you mean this?")
	if ok {
		message += " (did you mean " + strings.Join(strings.Fields(suggestions), " or ") + "?)"
	}
	return message
}

// insteadOfFlag and the name of a flag that a command lacks make the key of an annotation, which says what to do.
const insteadOfFlag = "instead of --"

// suggestFlag adds the flags that may have been meant to the error for an unknown one.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := strings.CutPrefix(err.Error(), "unknown flag: --")
	if !ok {
		return err
	}
	if instead, known := cmd.Annotations[insteadOfFlag+unknown]; known {
		return fmt.Errorf("%w; %s", err, instead)
	}
	var similar []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if strings.Contains(flag.Name, unknown) || strings.HasPrefix(unknown, flag.Name) {
			similar = append(similar, "--"+flag.Name)
		}
	})
	return didYouMean(err, similar)
}

// needs checks that a command got exactly the named arguments.
func needs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s needs %s", cmd.Name(), strings.Join(names[len(args):], " and "))
		case len(args) > len(names) && len(names) == 0:
			return fmt.Errorf("%s takes no arguments", cmd.Name())
		case len(args) > len(names):
			wanted := strings.Join(names, " and ")
			return fmt.Errorf("%s takes only %s, but got %d arguments", cmd.Name(), wanted, len(args))
		}
		return nil
	}
}

// must is for errors that only a mistake in this package can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
