package commands

import (
	"regexp"
	"slices"
	"strings"
)

// Effect is what a script does to CRDs.
type Effect struct {
	Applies, Deletes bool
	// Downloads is set where the CRDs that it applies come from a URL.
	Downloads bool
}

// The verbs of kubectl and of the programs that are modelled on it.
var (
	applyVerbs  = []string{"apply", "create", "replace", "install", "upgrade", "update"}
	deleteVerbs = []string{"delete", "remove", "uninstall", "purge", "cleanup"}
	otherVerbs  = []string{
		"get", "wait", "describe", "logs", "patch", "annotate", "label", "rollout", "scale", "exec", "auth", "migrate",
	}
	// printers are the commands whose arguments are only text.
	printers  = []string{"echo", "printf", "log", "grep"}
	fileFlags = []string{"-f", "--filename", "-k", "--kustomize", "-rf"}
)

var (
	comment      = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	endOfCommand = regexp.MustCompile(`[\n;]|&&|\|\|`)
	// printed matches quoted text that a script prints, and that could hold any words.
	printed = regexp.MustCompile(`\b(echo|printf)( +-\w+)* +("[^"\n]*"|'[^'\n]*')`)

	// crdType matches the type of resource, or a flag that stands for it, as one whole word.
	crdType = regexp.MustCompile(
		`^(\S+,)?(--)?(crds?|customresourcedefinitions?)(-only)?(\.(v1\.)?apiextensions\S*)?(=true|[/,].*)?$`)
	// aboutCRDs matches a name or a path of which CRDs are a part.
	aboutCRDs = regexp.MustCompile(`crds?([^a-z]|$)|customresourcedefinition`)
	// These match a word such as upgrade-crds, which names a subcommand, a flag, a script or a Job.
	appliesCRDs = joinedWithCRDs(`apply|applier|install|installer|upgrade|upgrader|update|updater`)
	deletesCRDs = joinedWithCRDs(`delete|deletion|remove|removal|uninstall|cleanup|clean-up|purge`)
	// looksOnly matches a word that says that something is waited for, checked or left out.
	looksOnly = regexp.MustCompile(`wait|ready|check|verif|test|skip|=false|(^|[^a-z])no-`)
)

func joinedWithCRDs(verbs string) *regexp.Regexp {
	return regexp.MustCompile(`(^|[^a-z])((` + verbs + `)[-_/]?crds?|crds?[-_/]?(` + verbs + `))([^a-z]|$)`)
}

// Judge says what a shell script does to CRDs. The title is the name and the file of the Job that
// runs it, which decide where the script's own words do not.
func Judge(script, title string) Effect {
	script = strings.ReplaceAll(strings.ToLower(script), "\\\n", " ")
	script = printed.ReplaceAllString(comment.ReplaceAllString(script, ""), "$1")
	j := judge{script: script, title: strings.ToLower(title)}
	for _, pipeline := range endOfCommand.Split(script, -1) {
		stages := strings.Split(pipeline, "|")
		for i, stage := range stages {
			j.command(wordsOf(stage), strings.Join(stages[:i], "|"))
		}
	}
	if !j.sawVerb && !j.Applies && !j.Deletes {
		j.names(strings.Fields(j.title))
	}
	return j.Effect
}

type judge struct {
	Effect
	script, title string
	sawVerb       bool
}

func wordsOf(command string) []string {
	return strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\r\"'()`", r) })
}

// command judges one command. Its input is the part of the pipeline before it.
func (j *judge) command(words []string, input string) {
	for i, word := range words {
		applies, deletes := slices.Contains(applyVerbs, word), slices.Contains(deleteVerbs, word)
		switch {
		case slices.Contains(printers, word):
			return
		case slices.Contains(otherVerbs, word):
			j.sawVerb = true
			return
		case applies || deletes:
			j.sawVerb = true
			j.verb(applies, words[:i], words[i+1:], input)
			return
		}
	}
	j.names(words)
}

// verb judges a command by the words around its verb, which either applies or deletes.
func (j *judge) verb(applies bool, before, after []string, input string) {
	// Some programs put the noun first, as in "operator crds install".
	nounFirst := len(before) > 0 && crdType.MatchString(before[len(before)-1])
	if nounFirst || j.areCRDs(after, input) {
		j.Applies = j.Applies || applies
		j.Deletes = j.Deletes || !applies
		source := input + strings.Join(after, " ")
		j.Downloads = j.Downloads || applies && strings.Contains(source, "https://")
	}
	if applies {
		// Only a flag or a setting counts here. Any other word is the name of some other object.
		j.names(slices.DeleteFunc(slices.Clone(after), func(word string) bool {
			return !strings.HasPrefix(word, "--") && !strings.HasSuffix(word, "=true")
		}))
	}
}

// areCRDs tells whether the operands of a verb are CRDs.
func (j *judge) areCRDs(operands []string, input string) bool {
	if slices.ContainsFunc(operands, crdType.MatchString) {
		return true
	}
	for i, word := range operands {
		flag, file, joined := strings.Cut(word, "=")
		if !joined && i+1 < len(operands) {
			file = operands[i+1]
		}
		if slices.Contains(fileFlags, flag) && j.holdsCRDs(file, input) {
			return true
		}
	}
	// In "kubectl get crd -o name | xargs kubectl delete", the input has the operands. With --all,
	// they are the types whose objects go.
	takesInput := !slices.ContainsFunc(operands, func(word string) bool {
		return word == "--all" || !strings.HasPrefix(word, "-") && word != "{}"
	})
	return takesInput && getsCRDs(input)
}

// getsCRDs tells whether a pipeline reads CRDs from the cluster.
func getsCRDs(pipeline string) bool {
	words := wordsOf(pipeline)
	verb := slices.Index(words, "get")
	return verb >= 0 && verb+1 < len(words) && crdType.MatchString(words[verb+1])
}

// holdsCRDs tells whether the file that a command is given is likely to hold CRDs.
func (j *judge) holdsCRDs(file, input string) bool {
	titleSaysSo := aboutCRDs.MatchString(j.title) && !looksOnly.MatchString(j.title)
	switch {
	case aboutCRDs.MatchString(file):
		return true
	case file == "-" && slices.Contains(wordsOf(input), "get"):
		return getsCRDs(input)
	case file == "-" && input != "" && !strings.Contains(input, "<<"):
		return aboutCRDs.MatchString(input) || titleSaysSo
	case file == "-":
		return strings.Contains(j.script, "kind: customresourcedefinition")
	case strings.HasPrefix(file, "$"):
		return titleSaysSo || aboutCRDs.MatchString(j.definitionOf(file))
	}
	return titleSaysSo
}

// definitionOf returns the loop or the assignment that gives a shell variable its value, or "".
func (j *judge) definitionOf(variable string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(variable, "${"), "}")
	name, _, _ = strings.Cut(name, "/")
	for _, start := range []string{"for " + name + " in ", name + "="} {
		if _, rest, found := strings.Cut(j.script, start); found {
			return endOfCommand.Split(rest, 2)[0]
		}
	}
	return ""
}

// names judges words such as upgrade-crds.
func (j *judge) names(words []string) {
	for _, word := range words {
		if !looksOnly.MatchString(word) {
			j.Applies = j.Applies || appliesCRDs.MatchString(word)
			j.Deletes = j.Deletes || deletesCRDs.MatchString(word)
		}
	}
}
