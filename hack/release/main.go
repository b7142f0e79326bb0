// Command release builds Fairlead's images and archives, byte for byte the same from the same source and Go version,
// and with no Docker daemon. Run it from the repository's root, through make image, make push or make dist.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"

	"github.com/fairlead-lb/fairlead/internal/version"
)

// release is what every command builds from.
type release struct {
	source     string
	out        string
	version    string
	repository string
	platforms  []platform
	log        io.Writer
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
	r := release{log: log}
	flags := flag.NewFlagSet("release", flag.ContinueOnError)
	flags.StringVar(&r.source, "source", ".", "the repository's root")
	flags.StringVar(&r.out, "out", "dist", "where to write")
	flags.StringVar(&r.version, "version", version.Release, "the version to stamp, and the image's tag")
	flags.StringVar(&r.repository, "repository", "localhost/fairlead", "the image's name, with no tag")
	platforms := flags.String("platforms", "", "what to build for, as in linux/amd64,linux/arm/v7; the default is all")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if !versionPattern.MatchString(r.version) {
		return fmt.Errorf("VERSION %q cannot be an image tag: write it as in %s", r.version, version.Release)
	}
	command, supported := r.writeImages, imagePlatforms
	switch flags.Arg(0) {
	case "image":
	case "push":
		command = r.push
	case "dist":
		command, supported = r.writeArchives, archivePlatforms
	default:
		return errors.New("name one command after the flags: image, push or dist")
	}
	var err error
	if r.platforms, err = choosePlatforms(*platforms, supported); err != nil {
		return err
	}
	return command(ctx)
}
