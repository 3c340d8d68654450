export interface Linked<Item> {
  previous: Item | undefined;
  next: Item | undefined;
}

/** First in, first out, with removal from anywhere in constant time. The items carry the links. */
export class Queue<Item extends Linked<Item>> {
  first: Item | undefined;
  length = 0;
  #last: Item | undefined;

  push(item: Item): void {
    this.insertAfter(this.#last, item);
  }

  /** After nothing means first. */
  insertAfter(previous: Item | undefined, item: Item): void {
    const next = previous ? previous.next : this.first;
    item.previous = previous;
    item.next = next;
    if (previous) previous.next = item;
    else this.first = item;
    if (next) next.previous = item;
    else this.#last = item;
    this.length++;
  }

  /** False if the item was not waiting here. */
  remove(item: Item): boolean {
    const { previous, next } = item;
    if (previous === undefined && this.first !== item) return false;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    item.previous = item.next = undefined;
    this.length--;
    return true;
  }
}
