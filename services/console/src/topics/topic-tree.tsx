// Only the way to the chosen topic is open, a page at each level. So rows and requests grow with
// that topic's depth, and not with the number of topics.
import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { usePages } from "../api/use-pages.ts";
import { moveWithArrows } from "../parts/arrow-keys.ts";
import { Icon } from "../parts/icon.tsx";
import { Paged } from "../parts/paged.tsx";
import { Empty } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { linkWith, type Params } from "../shell/place.ts";

const REFRESH_MS = 5000;

interface LevelProps {
  readonly tenant: string | undefined;
  readonly chosen: string | undefined;
  readonly parent?: string;
}

export function TopicTree({ tenant, topic }: Params): JSX.Element {
  return (
    <div class="topic-tree" onKeyDown={moveWithArrows}>
      <Level tenant={tenant} chosen={topic} />
    </div>
  );
}

function Level(props: LevelProps): JSX.Element {
  const { tenant, parent } = props;
  const pages = usePages("browseRetained", { tenant, parent }, REFRESH_MS);
  const empty = (
    <Empty title="Nothing is retained">
      A message published with the retain flag appears here.
    </Empty>
  );
  return (
    <Paged pages={pages} empty={empty}>
      {(items) => (
        <ul>
          {items.map((node) => (
            <Branch key={node.topic} {...props} node={node} />
          ))}
        </ul>
      )}
    </Paged>
  );
}

function Branch(props: LevelProps & { node: views.TopicNode }): JSX.Element {
  const { tenant, chosen, parent } = props;
  const { topic, level, hasChildren, isRetained } = props.node;
  const isChosen = chosen === topic;
  const isOpen = hasChildren && (isChosen || chosen?.startsWith(`${topic}/`) === true);
  return (
    <li>
      <a
        // Choosing an open branch again folds it.
        href={linkWith({ topic: isChosen && isOpen ? parent : topic })}
        aria-current={isChosen}
        aria-expanded={hasChildren ? isOpen : undefined}
      >
        <Icon name="chevron" />
        <Text value={level} />
        {isRetained && <span class="badge">retained</span>}
      </a>
      {isOpen && <Level tenant={tenant} chosen={chosen} parent={topic} />}
    </li>
  );
}
