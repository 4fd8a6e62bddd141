package images

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// role is what a command line does with one of its words.
type role int

const (
	// unknownRole is that of a word which is judged as any other.
	unknownRole role = iota
	// mayBePulled is the place of an image, if each unknown flag before it takes a value.
	mayBePulled
	// pulled is the place of an image that the command reads from a registry.
	pulled
	// written is the name of an image that the command makes, which no mirror needs.
	written
)

// operandRoles has the roles of the operands of each command, by its program and its verbs.
var operandRoles = map[string][]role{
	"docker pull": {pulled}, "docker run": {pulled}, "docker create": {pulled}, "docker from": {pulled},
	"docker tag": {unknownRole, written}, "docker push": {written, written}, "docker build": {unknownRole},
	"ctr pull": {pulled}, "ctr run": {pulled}, "ctr tag": {unknownRole, written}, "ctr push": {written},
	"crane pull": {pulled}, "crane export": {pulled}, "crane digest": {pulled}, "crane manifest": {pulled},
	"crane config": {pulled}, "crane copy": {pulled, written}, "crane cp": {pulled, written},
	"crane push":  {unknownRole, written},
	"skopeo copy": {unknownRole, written},
	"trivy image": {pulled},
	// The first operand is the workload, and the others are CONTAINER=IMAGE.
	"kubectl set image": {unknownRole, mayBePulled, mayBePulled, mayBePulled, mayBePulled},
}

// programs maps each known program to the one whose commands it has.
var programs = map[string]string{
	"docker": "docker", "podman": "docker", "nerdctl": "docker", "buildah": "docker", "crictl": "docker",
	"ctr": "ctr", "crane": "crane", "gcrane": "crane", "regctl": "crane", "skopeo": "skopeo", "trivy": "trivy",
	"kubectl": "kubectl", "oc": "kubectl",
}

func programOf(word string) string { return programs[path.Base(word)] }

// commandGroups may stand between a program and its verb, as in docker image pull.
var commandGroups = []string{"image", "images", "i", "container", "buildx"}

// switchFlag matches the common flags of those programs that take no value.
var switchFlag = regexp.MustCompile(`^(-[adikqtP]+|--(all|all-platforms|all-tags|debug|detach|init|insecure|` +
	`interactive|local|no-clobber|plain-http|preserve-digests|privileged|quiet|read-only|rm|skip-verify|tty))$`)

// rolesOf returns the role of each word of a command line that starts with a program.
func rolesOf(words []string) []role {
	roles := make([]role, len(words))
	command := programOf(words[0])
	var operands []role
	isSure := true
	for i := 1; i < len(words); i++ {
		word := words[i]
		switch {
		case command == "docker build":
			if words[i-1] == "-t" || words[i-1] == "--tag" || strings.HasPrefix(word, "--tag=") {
				roles[i] = written
			}
		case strings.HasPrefix(word, "-"):
			isBeforeFlag := i+1 < len(words) && strings.HasPrefix(words[i+1], "--")
			if !strings.Contains(word, "=") && !switchFlag.MatchString(word) && !isBeforeFlag {
				i++
				isSure = false
			}
		case len(operands) > 0:
			roles[i] = operands[0]
			operands = operands[1:]
			if roles[i] == pulled && !isSure {
				roles[i] = mayBePulled
			}
		case operandRoles[command] != nil:
			return roles
		case operandRoles[command+" "+word] != nil:
			command += " " + word
			operands = operandRoles[command]
		case word == "set":
			command += " " + word
		case !slices.Contains(commandGroups, word):
			return roles
		}
	}
	return roles
}

var (
	// shellWord reads the next word of a command, with what it quotes. It does not pass the command's end.
	shellWord = regexp.MustCompile(`^(?:[ \t]|\\\r?\n)*((?:"[^"\n]*"|'[^'\n]*'|\$\([^()\n]*\)|[^\s;&|()<>"'\\` +
		"`" + `])+)`)
	// commandStart ends the text before a program that is run, and not merely spoken of.
	commandStart = regexp.MustCompile(`(^|[\n;&|(!]|\b(sudo|exec|if|then|else|do|until|while))[ \t]*$`)
)

// These bound the work for each call of a program in a script.
const (
	maxCommandWords = 100
	maxLookBehind   = 80
)

// rolesIn returns the roles that the commands in a text give to its words, by where a word starts.
func rolesIn(text string, isScript bool) map[int]role {
	roles := map[int]role{}
	for start, word := range wordsIn(text) {
		end := start + len(word)
		words, starts := []string{word}, []int{start}
		// A Dockerfile's FROM takes what buildah's does.
		isFrom := word == "FROM" && (start == 0 || text[start-1] == '\n')
		if isFrom {
			words, starts = []string{"buildah", "from"}, []int{start, start}
		}
		if programOf(words[0]) == "" {
			continue
		}
		for len(words) < maxCommandWords {
			next := shellWord.FindStringSubmatchIndex(text[end:])
			if next == nil {
				break
			}
			words = append(words, text[end+next[2]:end+next[3]])
			starts = append(starts, end+next[2])
			end += next[3]
		}
		// In "docker pull failed" or "FROM users", a word without a tag is no image.
		isRun := isScript && !isFrom && commandStart.MatchString(text[max(start-maxLookBehind, 0):start])
		for i, r := range rolesOf(words) {
			if r == pulled && !isRun {
				r = mayBePulled
			}
			if r != unknownRole {
				roles[starts[i]+nameStart(words[i])] = r
			}
		}
	}
	return roles
}

// nameStart returns where the name starts in an operand, which may be quoted or be CONTAINER=IMAGE.
func nameStart(operand string) int {
	name := operand[strings.IndexByte(operand, '=')+1:]
	return len(operand) - len(strings.TrimLeft(name, `"'`))
}

// noteCommand notes the roles in a command line that is given as lists, as a container's is.
func (s *scanner) noteCommand(entries []entry) {
	var nodes []*yaml.Node
	for _, label := range []string{"command", "args"} {
		if list, ok := lookup(entries, label); ok && list.node.Kind == yaml.SequenceNode {
			nodes = append(nodes, list.node.Content...)
		}
	}
	if len(nodes) == 0 {
		return
	}
	// An image that is named after a program runs that program, unless a command follows.
	image, _ := lookup(entries, "image")
	words := []string{withoutSuffix(image.text)}
	for _, node := range nodes {
		words = append(words, textOf(node))
	}
	for start, word := range slices.Backward(words) {
		if programOf(word) == "" {
			continue
		}
		for i, r := range rolesOf(words[start:min(start+maxCommandWords, len(words))]) {
			if r != unknownRole {
				s.roles[nodes[start+i-1]] = r
			}
		}
	}
}

// evidence returns what a role says of its word.
func (r role) evidence() evidence {
	switch r {
	case pulled:
		return imageField
	case mayBePulled:
		return labelled
	default:
		return unlabelled
	}
}
