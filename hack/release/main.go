// Command release builds Fairlead's images, chart, manifests and archives, byte for byte the same from the same source
// and Go version, and with no Docker daemon. Run it from the repository's root, through the targets of mk/release.mk.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"regexp"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/version"
)

// release is what every command builds from.
type release struct {
	source     string
	out        string
	version    string
	repository string
	// url is the repository's web page, or empty.
	url string
	// platforms are those that the running command builds for.
	platforms []platform
	binaries  map[platform][]byte
	log       io.Writer
}

// command is one thing that a run can do.
type command struct {
	run       func(*release, context.Context) error
	platforms []platform
	pushes    bool
}

var commands = map[string]command{
	"image":      {run: (*release).writeImages, platforms: imagePlatforms},
	"dist":       {run: (*release).writeDist, platforms: archivePlatforms},
	"push":       {run: (*release).push, platforms: imagePlatforms, pushes: true},
	"push-chart": {run: (*release).pushChart, platforms: archivePlatforms, pushes: true},
}

// A version ends up in linker flags, file names and an image tag, so it may hold only what is safe in all three.
var versionPattern = regexp.MustCompile(`^\w[\w.+-]{0,127}$`)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, log io.Writer) error {
	r := &release{log: log, binaries: map[platform][]byte{}}
	flags := flag.NewFlagSet("release", flag.ContinueOnError)
	flags.StringVar(&r.source, "source", ".", "the repository's root")
	flags.StringVar(&r.out, "out", "dist", "where to write")
	flags.StringVar(&r.version, "version", version.Release, "the version to stamp, and the image's tag")
	flags.StringVar(&r.repository, "repository", version.LocalRepository, "the image's name, with no tag")
	flags.StringVar(&r.url, "url", "", "the repository's web page; with it, dist writes a krew manifest")
	platforms := flags.String("platforms", "", "what to build for, as in linux/amd64,linux/arm/v7; the default is all")
	if err := flags.Parse(args); err != nil {
		return err
	}
	r.url = strings.TrimSuffix(r.url, "/")
	// Every mistake is found before the first command, so that none leaves half a release in a registry.
	if err := r.check(flags.Args(), *platforms); err != nil {
		return err
	}
	for _, name := range flags.Args() {
		r.platforms, _ = choosePlatforms(*platforms, commands[name].platforms) // check has seen the error.
		if err := commands[name].run(r, ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *release) check(names []string, platforms string) error {
	if !versionPattern.MatchString(r.version) {
		return fmt.Errorf("VERSION %q cannot be an image tag: write it as in %s", r.version, version.Release)
	}
	tag, err := r.tag()
	if err != nil {
		return err
	}
	if page, err := url.Parse(r.url); r.url != "" && (err != nil || page.Host == "") {
		return fmt.Errorf("URL %q is no web address: write it as in https://example.com/owner/fairlead", r.url)
	}
	_, semantic := r.semanticVersion()
	// A name without a registry would mean Docker Hub, where nobody should publish by accident.
	hasRegistry := strings.HasPrefix(r.repository, tag.RegistryStr()+"/") ||
		strings.HasPrefix(r.repository, "docker.io/")
	if len(names) == 0 {
		return errNoCommand
	}
	for _, name := range names {
		command, known := commands[name]
		switch _, err := choosePlatforms(platforms, command.platforms); {
		case !known:
			return errNoCommand
		case err != nil:
			return err
		case command.pushes && !hasRegistry:
			return fmt.Errorf("IMAGE %q names no registry: write it as in registry.example.com/fairlead", r.repository)
		case !semantic && (name == "push-chart" || name == "dist" && r.url != ""):
			return fmt.Errorf("VERSION %q is not a semantic version, which Helm and krew need: write it as in %s",
				r.version, version.Release)
		}
	}
	return nil
}

var errNoCommand = errors.New("name commands after the flags: image, dist, push or push-chart")
