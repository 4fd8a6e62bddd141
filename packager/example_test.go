package packager_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

func ExampleSplit() {
	upstream, err := chartfile.PackDir("../charts/git-operator")
	if err != nil {
		log.Fatal(err)
	}
	pair, err := packager.Split(context.Background(), upstream, packager.SplitOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, crd := range pair.CRDs {
		fmt.Println(pair.Companion.Metadata.Name, "has", crd.Name)
	}
	// Output:
	// git-operator-crds has alerts.notify.example.com
	// git-operator-crds has repositories.source.example.com
}

func ExampleInspect() {
	upstream, err := chartfile.PackDir("../charts/dns-operator")
	if err != nil {
		log.Fatal(err)
	}
	report, err := packager.Inspect(context.Background(), upstream, packager.SplitOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, crd := range report.CRDs {
		fmt.Println(crd.Name, "arrives from", crd.Delivery)
	}
	// Output:
	// records.dns.example.com arrives from crds/
	// zones.dns.example.com arrives from crds/
}

func ExampleVerify() {
	ctx := context.Background()
	upstream, err := chartfile.PackDir("../charts/backup-operator")
	if err != nil {
		log.Fatal(err)
	}
	pair, err := packager.Split(ctx, upstream, packager.SplitOptions{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := packager.Verify(ctx, upstream, pair.Parent.Data, packager.VerifyOptions{})
	fmt.Println(result.Companion, err)
	// Output: backup-operator-crds <nil>
}

// A program that splits charts from elsewhere renders them in workers, so that no chart can bring
// it down.
func ExampleWorkers() {
	packager.ServeWorker() // This must be the first line of main.
	workers := packager.NewWorkers(packager.WorkerOptions{})
	defer workers.Close()

	upstream, err := chartfile.PackDir("../charts/git-operator")
	if err != nil {
		fmt.Println(err)
		return
	}
	pair, err := packager.Split(context.Background(), upstream, packager.SplitOptions{Workers: workers})
	switch {
	case errors.Is(err, packager.ErrRunaway):
		fmt.Println("skipping a chart that does not finish:", err)
	case err != nil:
		fmt.Println(err)
	default:
		fmt.Println("made", pair.Companion.Metadata.Name)
	}
	// Output: made git-operator-crds
}
