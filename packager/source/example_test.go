package source_test

import (
	"context"
	"fmt"
	"log"

	"github.com/crdsplit/crdsplit/packager/source"
)

func ExampleClient_Load() {
	client, err := source.NewClient(source.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ref := source.Ref{Chart: "dns-operator", Repo: "../../charts", Version: "^1"}
	download, err := client.Load(context.Background(), ref)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(download.Name, download.Version)
	// Output: dns-operator 1.4.0
}
