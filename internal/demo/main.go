// Demo shows the real crdsplit program at work on the example charts, with no network and no cluster.
// It mirrors them to an embedded registry, pulls them back, runs the commands that read a chart, and
// says what to try next. `make demo` runs it.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/signal"

	"github.com/google/go-containerregistry/pkg/registry"
)

// These paths are relative to the checkout.
const (
	program   = "bin/crdsplit"
	chartsDir = "charts"
	pulledDir = "dist/demo"
)

const whatNext = `
Try next:
  bin/crdsplit inspect charts/backup-operator
  bin/crdsplit package charts/dns-operator -d dist/mine
  bin/crdsplit package flux2 --repo https://fluxcd-community.github.io/helm-charts -d dist/mine

With Helm: the parent without its CRDs, and the CRDs on their own.
  helm template dist/demo/git-operator-2.1.0.tgz --set git-operator-crds.enabled=false
  helm template dist/demo/git-operator-crds-2.1.0.tgz

docs/modes.md helps you choose how CRDs get installed.
`

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host := server.Listener.Addr().String()

	// The commands write files, such as the lock, so they work on a copy of the charts.
	dir, err := os.MkdirTemp("", "crdsplit-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	work := workspace{dir: dir, host: host}
	if err := work.prepare(); err != nil {
		return err
	}

	for i, step := range steps(work) {
		fmt.Printf("\n%d. %s\n\n", i+1, step.title)
		if err := step.run(ctx); err != nil {
			return err
		}
	}
	fmt.Print(whatNext)
	return nil
}

// step is one thing that the demo shows.
type step struct {
	title string
	run   func(context.Context) error
}

func steps(work workspace) []step {
	sync := work.command(exitDone, "sync", "-c", "charts/crdsplit.yaml", "--plain-http")
	published := "oci://" + work.host + "/charts/git-operator"
	return []step{
		{"Split the example charts, prove each split, and push to a registry at " + work.host + ".", sync},
		{
			"Pull everything back, into " + pulledDir + ".",
			func(ctx context.Context) error { return pullAll(ctx, work.host, pulledDir) },
		},
		{
			"Check that a published chart renders what its upstream renders, over many values.",
			work.command(exitDone, "verify", "charts/git-operator", published, "--plain-http"),
		},
		{"Sync again, which has nothing left to do.", sync},
		{
			"See what a new version would do to stored objects. This one drops a field, so the exit code is 3.",
			work.command(exitCheckFailed, "diff", published, nextVersionDir, "--plain-http"),
		},
		{
			"Write JSON schemas of a chart's CRDs, for editors and kubeconform.",
			work.command(exitDone, "export", published, "--plain-http", "--format", "jsonschema", "-d", "schemas"),
		},
		{
			"List the container images that a chart needs.",
			work.command(exitDone, "images", published, "--plain-http"),
		},
		{
			"Get the values that point the chart at a mirror of those images.",
			work.command(exitDone, "images", published, "--plain-http", "--relocate", exampleHost+"/images"),
		},
		{
			"Draft the file of a mirror from a helmfile.",
			work.command(exitDone, "init", "helmfile.yaml", "--destination", "oci://"+exampleHost+"/charts", "-c", "-"),
		},
	}
}
