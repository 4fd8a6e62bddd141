package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/atomicfile"
	"github.com/crdsplit/crdsplit/packager/export"
)

func init() { register(newExportCommand) }

// The values of --format.
const (
	exportCRDs    = "crds"
	exportSchemas = "jsonschema"
)

// defaultReleaseName is the one that `helm template` renders for.
const defaultReleaseName = "release-name"

type exportCommand struct {
	app         *app
	format, dir string
	chart       sourceFlags
	split       splitFlags
	connection  connectionFlags
}

func newExportCommand(app *app) *cobra.Command {
	command := exportCommand{app: app}
	cmd := &cobra.Command{
		Use:   "export CHART",
		Short: "Print a chart's CRDs for kubectl, or write JSON schemas of them",
		Long: `Export prints the CRDs that the chart's companion would install, as plain YAML. With -d it
writes each to DIR/NAME.yaml instead.

With --format jsonschema it writes a strict JSON schema of each served version, as
DIR/GROUP/KIND_VERSION.json in lower case, which kubeconform and editors read.

` + chartHelp + `
It may also be plain CRDs: a YAML or JSON file, a folder of them, or - for standard input.`,
		Example: `  crdsplit export cert-manager --repo https://charts.jetstack.io | kubectl apply --server-side -f -

  crdsplit export ./my-operator --format jsonschema -d schemas`,
		Args: needs("CHART"),
		RunE: func(cmd *cobra.Command, args []string) error { return command.run(cmd.Context(), args[0]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&command.format, "format", exportCRDs, "`what` to export: crds or jsonschema")
	flags.StringVarP(&command.dir, "destination", "d", "", "write the files to this `folder`")
	flags.StringVar(&command.split.opts.ReleaseName, "release-name", defaultReleaseName,
		"`name` of the release whose webhooks the CRDs call")
	flags.StringVarP(&command.split.opts.Namespace, "namespace", "n", "default", "`namespace` of that release")
	command.chart.add(cmd)
	command.split.addRendering(cmd)
	command.split.addCRDValues(cmd)
	command.connection.add(cmd)
	return cmd
}

func (e *exportCommand) run(ctx context.Context, chart string) error {
	convert := export.CRDs
	switch {
	case e.format == exportSchemas && e.dir == "":
		return usageErrorf("--format jsonschema writes several files, so it needs -d DIR")
	case e.format == exportSchemas:
		convert = export.Schemas
	case e.format != exportCRDs:
		return usageErrorf("--format takes %s or %s, not %q", exportCRDs, exportSchemas, e.format)
	}
	ref := e.chart.ref(chart)
	reader, err := newCRDReader(e.app, &e.split, &e.connection, ref)
	if err != nil {
		return err
	}
	reader.useValues(nil)
	found, err := reader.read(ctx, ref)
	if err != nil {
		return err
	}
	files, err := convert(found.crds)
	if err != nil {
		return fmt.Errorf("%s: %w", found.title, err)
	}
	if len(files) == 0 {
		e.app.notice("%s has no CRDs to export.", found.title)
	}
	if e.format == exportCRDs && slices.ContainsFunc(files, namesDefaultRelease) {
		e.app.notice("Note: these CRDs refer to a release called %s; name yours with --release-name and -n.",
			defaultReleaseName)
	}
	if e.dir == "" {
		return e.print(files)
	}
	return e.save(files)
}

func namesDefaultRelease(file export.File) bool {
	return bytes.Contains(file.Data, []byte(defaultReleaseName))
}

// print writes the CRDs as a stream of YAML documents, or with -o json as a List.
func (e *exportCommand) print(files []export.File) error {
	list := struct {
		APIVersion string            `json:"apiVersion"`
		Kind       string            `json:"kind"`
		Items      []json.RawMessage `json:"items"`
	}{"v1", "List", []json.RawMessage{}}
	var stream strings.Builder
	for _, file := range files {
		document := strings.ReplaceAll(string(file.Data), "\r\n", "\n")
		// Output that could steer a terminal is defused, which would change a CRD. In JSON,
		// which is YAML too, escapes do the same and keep the meaning.
		if e.app.output == formatJSON || printable(document) != document {
			item, err := yaml.YAMLToJSON(file.Data)
			if err != nil {
				return fmt.Errorf("%s: %w", file.Path, err)
			}
			document = escapeUnprintable(printableJSON(string(item))) + "\n"
			list.Items = append(list.Items, json.RawMessage(document))
		}
		stream.WriteString("---\n" + document)
	}
	return e.app.print(list, func(w io.Writer) { fmt.Fprint(w, stream.String()) })
}

// escapeUnprintable spells with JSON's escapes the characters that printable would replace.
func escapeUnprintable(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if r > '~' && printable(string(r)) != string(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// save writes the files, and prints their paths.
func (e *exportCommand) save(files []export.File) error {
	result := struct {
		Files []string `json:"files"`
	}{[]string{}}
	for _, file := range files {
		path := filepath.Join(e.dir, filepath.FromSlash(file.Path))
		if err := atomicfile.Write(path, file.Data); err != nil {
			return err
		}
		result.Files = append(result.Files, path)
	}
	return e.app.print(result, func(w io.Writer) {
		for _, path := range result.Files {
			fmt.Fprintln(w, path)
		}
	})
}
