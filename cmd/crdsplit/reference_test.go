package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
)

const referenceDir = "../../docs/reference"

// TestReference keeps docs/reference the same as the commands' help.
func TestReference(t *testing.T) {
	want := referencePages(newRootCommand(newApp(nil, io.Discard, io.Discard)))
	if *update {
		writeReference(t, want)
	}

	files, err := os.ReadDir(referenceDir)
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, file := range files {
		page, err := os.ReadFile(filepath.Join(referenceDir, file.Name()))
		if err != nil {
			t.Fatal(err)
		}
		got[file.Name()] = string(page)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("docs/reference is stale; run `make docs` (-help +docs):\n%s", diff)
	}
}

// referencePages returns a page for each command, and an index, by file name.
func referencePages(root *cobra.Command) map[string]string {
	const generated = "<!-- Generated from the commands' help by `make docs`. -->\n\n"
	pages := map[string]string{}
	var index strings.Builder
	index.WriteString(generated + "# Command reference\n\n| Command | What it does |\n|---|---|\n")
	for _, command := range documented(root) {
		path := command.CommandPath()
		file := strings.Join(strings.Fields(path)[1:], "-") + ".md"
		fmt.Fprintf(&index, "| [`%s`](%s) | %s |\n", path, file, command.Short)
		pages[file] = generated + "# " + path + "\n\n" + helpBlock(command)
	}
	pages["README.md"] = index.String() + "\n" + helpBlock(root)
	return pages
}

// documented lists the commands below parent that get a page, each followed by its own subcommands.
func documented(parent *cobra.Command) []*cobra.Command {
	// The subcommands of completion are cobra's own, and its page lists them.
	if parent.Name() == "completion" {
		return nil
	}
	var list []*cobra.Command
	for _, command := range parent.Commands() {
		if command.IsAvailableCommand() {
			list = append(list, command)
			list = append(list, documented(command)...)
		}
	}
	return list
}

func helpBlock(command *cobra.Command) string {
	var help strings.Builder
	command.SetOut(&help)
	defer command.SetOut(nil)
	command.HelpFunc()(command, nil)
	return "```text\n" + help.String() + "```\n"
}

func writeReference(t *testing.T, pages map[string]string) {
	t.Helper()
	if err := os.RemoveAll(referenceDir); err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(referenceDir, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, page := range pages {
		if err := os.WriteFile(filepath.Join(referenceDir, name), []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
